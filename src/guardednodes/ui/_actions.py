"""What can be done. Each is a form with a reason and a token of what was seen, and one call of the ledger's."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from guardednodes import Applied, Entry, GuardError, NotApplied

from .._ledger.scans import has_had
from .._model.text import label
from ._gate import person_of
from ._render import link
from ._screens import ledger_of, subject_in, token_of
from ._view import LedgerView

Form = ImmutableMultiDict[str, str]
_STALE = "has changed since this page was loaded, so nothing was changed. Go back, reload, and look at it again."


class Done(NamedTuple):
    what: str  # see `_words.notice`
    number: int = 0
    path: str = "/"
    query: dict[str, Any] | None = None


def _as_seen(ledger: LedgerView, form: Form) -> list[Entry]:
    """The form's entries, if none has changed. The ledger checks each token again as it writes."""
    entries = []
    for id, _, seen in (value.partition(" ") for value in form.getlist("entry")):
        if (entry := ledger.get(id)) is None or entry.seen != seen:
            raise HTTPException(409, f"{label(entry.name, entry.parts) if entry else 'An entry'} {_STALE}")
        entries.append(dataclasses.replace(entry, request=None, update=None, snapshot=None))
    if not entries:
        raise HTTPException(400, "Go back, and tick at least one entry.")
    return entries


def _verdict_in(form: Form) -> Applied | NotApplied:
    verdict, result = form.get("verdict"), form.get("result", "").strip()
    if verdict not in ("applied", "not_applied"):
        raise HTTPException(400, "Go back, and say whether it happened.")
    if verdict == "not_applied":
        if result:
            raise HTTPException(400, "You gave a result for something that did not happen. Go back, and drop one.")
        return NotApplied()
    try:
        return Applied(json.loads(result or "{}"))
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f'The result must be JSON, such as {{"receipt": "r-1"}} ({error}).') from None


def settle(ledger: LedgerView, form: Form, who: dict[str, Any]) -> Done:
    verdict, entries = _verdict_in(form), _as_seen(ledger, form)
    ledger.watch_leases([entry.id for entry in entries])
    for count, entry in enumerate(entries):
        try:
            ledger.resolve(entry, verdict, **who)
        except GuardError as error:
            raise GuardError(f"{error}{f' The {count:,} before it are settled.' if count else ''}") from None
    return Done("settled", len(entries), f"/entries/{entries[0].id}" if "stay" in form else "/")


def dismiss(ledger: LedgerView, form: Form, who: dict[str, Any]) -> Done:
    entry, threads = _as_seen(ledger, form)[0], form.get("thread")
    ledger.dismiss(entry, thread_id=threads and _decoded(threads), **who)
    return Done("dismissed", path=f"/entries/{entry.id}")


def _decoded(text: str) -> str:
    """A form would change the line ends in an id, so it has the id as JSON."""
    try:
        return str(json.loads(text))
    except ValueError:
        raise HTTPException(400, "That form is damaged. Go back, and reload it.") from None


def redo(ledger: LedgerView, form: Form, who: dict[str, Any]) -> Done:
    entry = ledger.redo(_as_seen(ledger, form)[0], **who)
    return Done("redone", path=f"/entries/{entry.id}")


def pause(ledger: LedgerView, form: Form, who: dict[str, Any]) -> Done:
    """It needs no token, since stopping is right whatever has happened meanwhile."""
    name = None if "everything" in form else form.get("name", "").strip()
    running = ledger.pause(name, **who)
    return Done("paused" if name is None or has_had(ledger._backend, name) else "unknown", len(running))


def unpause(ledger: LedgerView, form: Form, who: dict[str, Any]) -> Done:
    name = form.get("name")
    if [it.since.isoformat() for it in ledger.pauses() if it.name == name] != [form.get("seen")]:
        raise HTTPException(409, f"That pause {_STALE}")
    ledger.unpause(name, **who)
    return Done("unpaused")


def erase(ledger: LedgerView, form: Form, who: dict[str, Any]) -> Done:
    subject: dict[str, Any] = {name: _decoded(value) for name, value in subject_in(form).items()}
    if token_of(ledger.erase(**subject, dry_run=True)) != form.get("seen"):
        raise HTTPException(409, f"What there is to erase {_STALE}")
    erasure = ledger.erase(**subject, **who)
    return Done("erased", len(erasure.erased), *(("/erase", subject) if erasure.left else ("/", None)))


def _endpoint(action: Callable[[LedgerView, Form, dict[str, Any]], Done]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        form = Form(parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True))
        if not (reason := form.get("reason", "").strip()):
            raise HTTPException(400, "Go back, and say why. It is kept for whoever looks at this next.")
        who = {"by": person_of(request).name, "reason": reason}
        done = await run_in_threadpool(action, ledger_of(request), form, who)
        return RedirectResponse(link(request, done.path, done=done.what, n=done.number, **(done.query or {})), 303)

    return endpoint


ENDPOINTS = {action.__name__: _endpoint(action) for action in (settle, dismiss, redo, pause, unpause, erase)}
