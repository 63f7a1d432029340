"""An MCP server on standard input and output, with one tool. It starts faster than the SDK's."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "weather", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": [{"name": "forecast", "description": "Weather", "inputSchema": SCHEMA}]}
    unknown = params["arguments"]["city"] == "Atlantis"
    text = "no such city" if unknown else "sunny"
    return {"content": [{"type": "text", "text": text}], "isError": unknown}


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            result = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
