// The conformance suite cannot send a token, so this adds one to each request that it makes.
import { subscribe } from "node:diagnostics_channel";

subscribe("undici:request:create", ({ request }) => {
  request.addHeader("authorization", `Bearer ${process.env.HITL_TOKEN}`);
});
