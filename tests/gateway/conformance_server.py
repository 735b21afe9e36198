"""What the protocol's conformance suite expects a server to have."""

import sys

import anyio
import uvicorn
from mcp import types
from mcp.server import Server

PICTURE = {"type": "image", "data": "aW1hZ2U=", "mimeType": "image/png"}
EMBEDDED = {
    "type": "resource",
    "resource": {"uri": "test://e", "mimeType": "text/plain", "text": "e"},
}
WORDS = {"type": "text", "text": "Some words."}
RESULTS = {
    "test_image_content": [PICTURE],
    "test_audio_content": [{"type": "audio", "data": "c291bmQ=", "mimeType": "audio/wav"}],
    "test_embedded_resource": [EMBEDDED],
    "test_multiple_content_types": [WORDS, PICTURE, EMBEDDED],
}
TOOLS = [*RESULTS, "test_simple_text", "test_error_handling", "test_tool_with_progress"]
TOOLS += ["test_tool_with_logging", "test_sampling", "test_elicitation"]
PROMPTS = {
    "test_simple_prompt": WORDS,
    "test_prompt_with_arguments": {"type": "text", "text": "testValue1 testValue2"},
    "test_prompt_with_embedded_resource": EMBEDDED,
    "test_prompt_with_image": PICTURE,
}


async def list_tools(ctx, params):
    tools = [types.Tool(name=n, description=n, input_schema={"type": "object"}) for n in TOOLS]
    return types.ListToolsResult(tools=tools)


async def call_tool(ctx, params):
    name, session, related = params.name, ctx.session, {"related_request_id": ctx.request_id}
    for done in (0, 50, 100):
        if name == "test_tool_with_progress":
            await session.report_progress(done, 100)
        if name == "test_tool_with_logging":
            await session.send_log_message("info", f"{done}%", **related)
        await anyio.sleep(0.02)
    if name == "test_sampling":
        asked = types.SamplingMessage(role="user", content=WORDS)
        await session.create_message([asked], max_tokens=9, **related)
    if name == "test_elicitation":
        form = {"type": "object", "properties": {"username": {"type": "string"}}}
        await session.elicit_form("Who?", form, **related)
    content = RESULTS.get(name, [WORDS])
    return types.CallToolResult(content=content, is_error=name == "test_error_handling")


async def list_resources(ctx, params):
    return types.ListResourcesResult(resources=[{"uri": "test://static-text", "name": "Text"}])


async def read_resource(ctx, params):
    body = {"blob": PICTURE["data"]} if "binary" in params.uri else {"text": params.uri}
    return types.ReadResourceResult(contents=[{"uri": params.uri, "mimeType": "a/b"} | body])


async def list_prompts(ctx, params):
    return types.ListPromptsResult(prompts=[{"name": n, "description": n} for n in PROMPTS])


async def get_prompt(ctx, params):
    return types.GetPromptResult(messages=[{"role": "user", "content": PROMPTS[params.name]}])


async def complete(ctx, params):
    return types.CompleteResult(completion={"values": ["paris"]})


async def agree(ctx, params):
    return types.EmptyResult()


if __name__ == "__main__":
    server = Server(
        "conformance",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_read_resource=read_resource,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_completion=complete,
        on_subscribe_resource=agree,
        on_unsubscribe_resource=agree,
        on_set_logging_level=agree,
    )
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="warning")
