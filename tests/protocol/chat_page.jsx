// A chat page that uses `useStream` as LangChain's Agent Chat UI does.
import { useStream } from "@langchain/langgraph-sdk/react";
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

const given = Object.fromEntries(new URLSearchParams(location.search));
const how = { streamMode: ["values"], streamSubgraphs: true, streamResumable: true };

function Chat() {
  const stream = useStream({ ...given, fetchStateHistory: true, reconnectOnMount: true, onThreadId: keep });
  const asked = stream.interrupt?.value;
  const [notice, setNotice] = useState();

  useEffect(() => {
    if (asked?.type !== "waiting_for_review" || stream.isLoading) return;
    setNotice(asked.message);
    stream.joinStream(asked.run_id).then(() => setNotice());
  }, [stream.interrupt?.id, stream.isLoading]);

  function send(form) {
    const content = form.get("text");
    if (asked) stream.submit(null, { ...how, command: { resume: content } });
    else stream.submit({ messages: [{ type: "human", content }] }, how);
  }

  function again() {
    const { firstSeenState } = stream.getMessagesMetadata(stream.messages.at(-1));
    stream.submit(undefined, { ...how, checkpoint: firstSeenState.parent_checkpoint });
  }

  return (
    <form action={send}>
      {stream.messages.map((message) => <p key={message.id} id={message.id} className={message.type}>{message.content}</p>)}
      <output id="asked">{notice ?? asked?.question}</output>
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
