"""An MCP server on standard input and output."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("tests", log_level="CRITICAL")


@server.tool()
def lookup(key: str) -> str:
    if key == "missing":
        raise KeyError(key)
    return "found"


if __name__ == "__main__":
    server.run()
