"""The one place where a request is let in. It stands before the routes, so none can be added that it does not cover."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guardednodes import GuardConfigError

ACTIONS = frozenset({"settle", "dismiss", "redo", "pause", "erase"})
Grant = tuple[str, Collection[str]] | None
Authorize = Callable[[Request], Grant | Awaitable[Grant]]

_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Person(NamedTuple):
    name: str
    may: frozenset[str]


class Gate:
    def __init__(self, app: ASGIApp, authorize: Authorize) -> None:
        self._app, self._authorize = app, authorize

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] != "http":  # no route takes a websocket
            return await self._app(scope, receive, send)
        try:
            scope["guardednodes.person"] = await self._admit(Request(scope))
        except HTTPException as refusal:
            response = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
            return await response(scope, receive, with_headers)
        await self._app(scope, receive, with_headers)

    async def _admit(self, request: Request) -> Person:
        if _is_from_elsewhere(request):
            raise HTTPException(403, "This request came from another site, so nothing was changed.")
        grant = await run_in_threadpool(self._authorize, request)
        person = _person_in(await grant if inspect.isawaitable(grant) else grant)
        if request.method not in ("GET", "HEAD"):
            action = request.url.path.rpartition("/")[2].removeprefix("un")
            if action not in person.may:
                raise HTTPException(403, f"{person.name} may look, but may not do that here. Nothing was changed.")
        return person


def _is_from_elsewhere(request: Request) -> bool:
    """Another site may link here, as a pager does, and no more. A browser says where a request comes from."""
    headers, only_looks = request.headers, request.method in ("GET", "HEAD")
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none") and not (only_looks and headers.get("sec-fetch-mode") == "navigate")
    source = headers.get("origin") or (None if only_looks else headers.get("referer"))
    return source is not None and urlsplit(source).netloc != headers.get("host")


def _person_in(grant: object) -> Person:
    match grant:
        case None | False:
            raise HTTPException(403, "You may not see this page. Sign in, or ask whoever runs it for access.")
        case (str(name), set(may) | frozenset(may) | list(may) | tuple(may)) if name.strip() and ACTIONS.issuperset(
            may
        ):
            return Person(name, frozenset(may))
    raise GuardConfigError(
        f"authorize must give None, or a name and a set of any of {', '.join(sorted(ACTIONS))}, not {grant!r:.80}."
    )


def person_of(request: Request) -> Person:
    person: Person = request.scope["guardednodes.person"]
    return person
