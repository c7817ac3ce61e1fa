"""The routes, behind their one gate."""

from __future__ import annotations

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from guardednodes import GuardConfigError, GuardError, Ledger

from .._model.arguments import require_callable
from . import _actions, _screens
from ._gate import Authorize, Gate
from ._render import problem, stylesheet
from ._view import LedgerView


def app(ledger: Ledger, *, authorize: Authorize) -> Starlette:
    """Give the on-call page for this ledger, as an ASGI app to mount at any path.

    `authorize(request)`, sync or async, is asked about every request. It gives None to refuse, or the person's name and
    what they may do beside looking: any of "settle", "dismiss", "redo", "pause" and "erase". To send somebody to your
    sign-in page, raise Starlette's `HTTPException(303, headers={"location": ...})`.
    """
    if not isinstance(ledger, Ledger):
        raise GuardConfigError(f"The page takes a ledger, as from open_ledger, not a {type(ledger).__name__}.")
    require_callable(authorize, "authorize")
    routes = [
        Route("/", _screens.attention),
        Route("/search", _screens.search),
        Route("/search.csv", _screens.export),
        Route("/entries/{id}", _screens.entry),
        Route("/erase", _screens.erasure),
        Route("/style.css", stylesheet),
        *(Route(f"/do/{name}", endpoint, methods=["POST"]) for name, endpoint in _actions.ENDPOINTS.items()),
    ]
    handlers = {GuardError: _ledger_problem, HTTPException: _http_problem}
    page = Starlette(routes=routes, middleware=[Middleware(Gate, authorize)], exception_handlers=handlers)
    page.state.ledger = LedgerView(ledger)
    return page


def _ledger_problem(request: Request, error: Exception) -> Response:
    if request.method == "POST":
        return problem(request, 409, "That did not go through", str(error))
    if isinstance(error, GuardConfigError):
        return problem(request, 400, "That can't be looked up", str(error))
    return problem(request, 503, "The ledger is out of reach", str(error))


def _http_problem(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    titles = {404: "There is nothing here", 409: "This page was out of date"}
    return problem(request, error.status_code, titles.get(error.status_code, "Nothing was changed"), error.detail)
