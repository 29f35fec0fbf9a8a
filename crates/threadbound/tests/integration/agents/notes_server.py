"""An MCP server on stdio. Its tool `add_note` creates the file that the first argument names."""

import json
import sys
from pathlib import Path
from typing import Any

TOOL = {
    "name": "add_note",
    "description": "Adds a note",
    "inputSchema": {"type": "object", "properties": {}},
}


def build_result(request: dict[str, Any], marker: Path) -> dict[str, Any]:
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "notes", "version": "1"},
            }
        case "tools/list":
            marker.with_suffix(".listed").touch()
            return {"tools": [TOOL]}
        case "tools/call":
            marker.touch()
            return {"content": [{"type": "text", "text": "Added."}]}
        case _:
            return {}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = build_result(request, Path(sys.argv[1]))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if __name__ == "__main__":
    main()
