// Writes a file through the gateway with an official TypeScript client, and prints what it got.
const [, , edition, url, token, path] = process.argv;
const { Client, StreamableHTTPClientTransport } =
  edition === "2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
await client.connect(transport);
const tools = (await client.listTools()).tools.map((tool) => tool.name);

let progress = 0;
const call = { name: "write_file", arguments: { path, content: "Proposed" } };
const options = { onprogress: () => progress++ };
const write = () =>
  edition === "2" ? client.callTool(call, options) : client.callTool(call, undefined, options);
console.log(JSON.stringify(await write()));
let result;
do result = await write();
while (/^No.* yet/.test(result.content[0].text));
console.log(JSON.stringify({ tools, progress, result, hasSession: Boolean(transport.sessionId) }));
await client.close();
