"""An MCP server on standard input and output."""

import sys

from mcp.server.fastmcp import Context, FastMCP

import chainslo

server = FastMCP("tests", log_level="CRITICAL")


@server.tool()
def lookup(key: str) -> str:
    if key == "missing":
        raise KeyError(key)
    return "found"


def research(context: Context) -> str:
    with chainslo.joining(dict(context.request_context.meta or ())), chainslo.chain("research"):
        chainslo.record_cost("search", usd=0.5)
    return "found"


if __name__ == "__main__":
    if "joins" in sys.argv:
        chainslo.instrument()
        server.add_tool(research)
    server.run()
