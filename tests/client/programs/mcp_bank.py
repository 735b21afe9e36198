from mcp.server.mcpserver import MCPServer

server = MCPServer("bank")


@server.tool()
def wire(amount: int) -> str:
    return f"Wired {amount}"


server.run()
