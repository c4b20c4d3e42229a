"""An MCP server over HTTP, on the port that is its argument."""

import sys

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("sums")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def reset() -> str:
    return "zero"


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
