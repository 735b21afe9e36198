// A chat page that uses `useStream` as LangChain's Agent Chat UI does.
import { useStream } from "@langchain/langgraph-sdk/react";
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

const given = Object.fromEntries(new URLSearchParams(location.search));
const how = { streamMode: ["values"], streamSubgraphs: true, streamResumable: true };

function Chat() {
  const stream = useStream({ ...given, fetchStateHistory: true, reconnectOnMount: true, onThreadId: keep });
  // Parallel calls give an interrupt each, and they may be decided in any order.
  const { value } = stream.interrupts[0] ?? {};
  const id = stream.interrupts.map((each) => each.id).sort().join();
  const isWaiting = value?.type === "waiting_for_review";
  const asked = isWaiting ? undefined : value;
  const [joined, setJoined] = useState({});

  // Once for each pause: `useStream` still has it after a join that ended in an error.
  useEffect(() => {
    if (!isWaiting || stream.isLoading || joined.id === id) return;
    setJoined({ id, notice: value.message });
    stream.joinStream(value.run_id).then(() => setJoined((now) => (now.id === id ? { id } : now)));
  }, [id, stream.isLoading]);

  function send(form) {
    const content = form.get("text");
    if (asked) stream.submit(null, { ...how, command: { resume: content } });
    else stream.submit({ messages: [{ type: "human", content }] }, how);
  }

  function again() {
    const { firstSeenState } = stream.getMessagesMetadata(stream.messages.at(-1)) ?? {};
    if (firstSeenState) stream.submit(undefined, { ...how, checkpoint: firstSeenState.parent_checkpoint });
  }

  return (
    <form action={send}>
      {stream.messages.map((message) => <p key={message.id} id={message.id} className={message.type}>{message.content}</p>)}
      <output id="asked">{joined.notice ?? asked?.question}</output>
      <output id="error">{stream.error?.message}</output>
      <input name="text" disabled={stream.isLoading} />
      <button disabled={stream.isLoading}>Send</button>
      <button type="button" onClick={again} disabled={stream.isLoading}>Again</button>
    </form>
  );
}

function keep(threadId) {
  history.replaceState(null, "", `?${new URLSearchParams({ ...given, threadId })}`);
}

createRoot(document.getElementById("root")).render(<Chat />);
