"""An MCP server, on whichever of the two libraries is installed.

Its arguments are a file for its books and, to serve over HTTP and not stdio, a port.
"""

import importlib.util
import os
import sys
import time
from pathlib import Path

from mcp import types

BOOKS = Path(sys.argv[1])
ADDRESS = {"host": "127.0.0.1", "port": int(sys.argv[2])} if sys.argv[2:] else {}
TRANSPORT = "streamable-http" if ADDRESS else "stdio"
IS_FASTMCP = bool(importlib.util.find_spec("fastmcp"))
if IS_FASTMCP:
    from fastmcp import Context, FastMCP
else:
    from mcp.server.fastmcp import FastMCP

server = FastMCP("forge") if IS_FASTMCP else FastMCP("forge", log_level="CRITICAL", **ADDRESS)


def note(what):
    with BOOKS.open("a") as books:
        books.write(f"{what}\n")
    return f"did {what}"


@server.tool(annotations=types.ToolAnnotations(readOnlyHint=True))
def status() -> str:
    """Say what has been done."""
    return BOOKS.read_text() if BOOKS.exists() else "nothing"


@server.tool()
def act(what: str) -> str:
    """Review, merge, hang or crash."""
    if what == "merge" and not (BOOKS.exists() and "review" in BOOKS.read_text()):
        raise ValueError("review required")
    text = note(what)
    if what == "crash":
        os._exit(1)
    time.sleep(8 * (what == "hang"))
    return text


if IS_FASTMCP:

    @server.tool()
    def release(ctx: Context) -> str | types.InputRequiredResult:
        """Ask for a version, and release it."""
        if ctx.input_responses:
            return note(f"release-{ctx.input_responses['version'].content['version']}")
        schema = {"type": "object", "properties": {"version": {"type": "string"}}}
        question = types.ElicitRequest(params=types.ElicitRequestFormParams(message="Which?", requested_schema=schema))
        return types.InputRequiredResult(input_requests={"version": question})

    server.run(TRANSPORT, show_banner=False, log_level="CRITICAL", **ADDRESS)
else:
    server.run(TRANSPORT)
