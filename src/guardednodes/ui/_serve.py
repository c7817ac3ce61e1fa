"""The page for one person on this machine, as `guardednodes ui` serves it."""

from __future__ import annotations

import secrets
import socket

import uvicorn
from starlette.datastructures import URL
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp

from guardednodes import GuardConfigError, Ledger

from ._app import app
from ._gate import ACTIONS, Grant


def local_app(ledger: Ledger, token: str, port: int, name: str, *, read_only: bool) -> ASGIApp:
    """The link's token is moved into a cookie, so that it stays out of the links that get passed around."""
    cookie = f"guardednodes-{port}"

    def is_token(given: str | None) -> bool:
        return given is not None and secrets.compare_digest(given.encode(errors="replace"), token.encode())

    def authorize(request: Request) -> Grant:
        # A site that points its own name at this machine would count as the same origin. Any port may lead here.
        if request.headers.get("host", "").rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
            raise HTTPException(403, "This page answers only as 127.0.0.1 or localhost.")
        if request.method == "GET" and is_token(request.query_params.get("token")):
            rest = URL(query=request.url.query).remove_query_params("token").query
            location = f"/{request.url.path.lstrip('/')}{f'?{rest}' if rest else ''}"
            headers = {"location": location, "set-cookie": f"{cookie}={token}; HttpOnly; SameSite=Lax; Path=/"}
            raise HTTPException(303, "", headers)
        if not is_token(request.cookies.get(cookie)):
            raise HTTPException(403, "Open the link that `guardednodes ui` printed. It is new each time that starts.")
        return name, () if read_only else ACTIONS

    return app(ledger, authorize=authorize)


def serve(ledger: Ledger, port: int, name: str, *, read_only: bool) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise GuardConfigError(f"Port {port} can't be used ({error}). Choose another with --port.") from None
    with listener:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        page = local_app(ledger, token, port, name, read_only=read_only)
        print(f"Open http://127.0.0.1:{port}/?token={token}")
        print(
            f"Whoever has this link can {'see' if read_only else 'see and change'} the ledger. Ctrl-C ends it.",
            flush=True,
        )
        config = uvicorn.Config(page, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=10)
        uvicorn.Server(config).run([listener])
