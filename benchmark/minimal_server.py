"""The least that a server on the Python MCP SDK can be: the baseline for start-up and memory."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("minimal")


@server.tool()
def measure(channel: str, item: str) -> float:
    """Gives a number."""
    return float(len(channel + item))


server.run()
