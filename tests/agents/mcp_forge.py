"""An MCP server over stdio, on whichever of the two libraries is installed. Its argument is a file for its books."""

import importlib.util
import os
import sys
import time
from pathlib import Path

from mcp import types

BOOKS = Path(sys.argv[1])
IS_FASTMCP = bool(importlib.util.find_spec("fastmcp"))
if IS_FASTMCP:
    from fastmcp import Context, FastMCP
else:
    from mcp.server.fastmcp import FastMCP

server = FastMCP("forge") if IS_FASTMCP else FastMCP("forge", log_level="CRITICAL")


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

    server.run(show_banner=False, log_level="CRITICAL")
else:
    server.run()
