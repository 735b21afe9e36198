// A chat through LangGraph's JavaScript SDK. It prints what it saw, as JSON.
import { writeFileSync } from "node:fs";
import { Client } from "@langchain/langgraph-sdk";

const { site, tokens, folder } = JSON.parse(process.argv[2]);
const client = new Client({ apiUrl: `${site}/langgraph`, apiKey: tokens.app });
const streamMode = ["values", "messages-tuple"];
const saying = (content) => ({ messages: [{ role: "user", content }] });
const newThread = async () => (await client.threads.create()).thread_id;

async function read(parts, until) {
  const seen = { text: "" };
  for await (const { event, data, id } of parts) {
    if (event === "metadata") seen.run = data.run_id;
    if (event === "values") seen.interrupt = data.__interrupt__?.[0].value;
    if (event === "messages" && data[0].type === "AIMessageChunk") seen.text += data[0].content;
    seen.lastId = id;
    if (seen.text === until) break;
  }
  return seen;
}

async function approve({ review_id }) {
  const headers = { Authorization: `Bearer ${tokens.reviewer}`, "Content-Type": "application/json" };
  const body = JSON.stringify({ verdict: "approve", version: 1, confirm: true });
  await fetch(`${site}/api/v1/reviews/${review_id}/decisions`, { method: "POST", headers, body });
}

const saw = {};
let thread = await newThread();
const slow = { input: saying(`say One two @${folder}/go three`), streamMode };
const cut = await read(client.runs.stream(thread, "chat", slow), "One two");
writeFileSync(`${folder}/go`, "");
const rest = await read(client.runs.joinStream(thread, cut.run, { lastEventId: cut.lastId, streamMode }));
saw.reconnected = [cut.text, rest.text];

thread = await newThread();
const asked = await read(client.runs.stream(thread, "booking", { input: saying("A room"), streamMode }));
const booked = await read(client.runs.stream(thread, "booking", { command: { resume: "Oslo" }, streamMode }));
saw.question = [asked.interrupt.question, booked.text];

thread = await newThread();
const refund = saying(`call refund ${JSON.stringify({ ledger: `${folder}/ledger`, amount: 240 })}`);
const held = await read(client.runs.stream(thread, "support", { input: refund, streamMode }));
const own = { command: { resume: { decisions: [{ type: "approve" }] } } };
saw.refused = await client.runs.wait(thread, "support", own).catch((error) => error.status);
const joined = read(client.runs.joinStream(thread, held.run));
await approve(held.interrupt);
saw.approval = [held.interrupt.message, (await joined).text];
saw.found = (await client.threads.search({ metadata: { graph_id: "support" } })).some((t) => t.thread_id === thread);

const lost = new Client({ apiUrl: site, apiKey: tokens.app });
saw.wrongAddress = await lost.runs.create(null, "chat", { input: {} }).catch((error) => error.status);
console.log(JSON.stringify(saw));
