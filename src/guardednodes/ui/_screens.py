"""What can be looked at. Each of these runs on a thread, so the ledger never blocks the server's loop."""

from __future__ import annotations

import hashlib
import heapq
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from itertools import chain, groupby, islice
from typing import Any, cast

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse

from guardednodes import Entry, GuardConfigError

from .._cli import sheet
from .._model.entry import EntryStatus, Erasure
from .._model.pauses import Pause
from .._model.search import Place
from ._render import link, render
from ._view import Effect, LedgerView
from ._words import PERIODS

_PAGE = 50
_SHORT_ID = 13  # characters, as the commands print one
_FIELDS = ("q", "owner", "thread", "key", "name", "status", "hours")


def ledger_of(request: Request) -> LedgerView:
    ledger: LedgerView = request.app.state.ledger
    return ledger


def _pauses(ledger: LedgerView) -> dict[str | None, Pause]:
    return {pause.name: pause for pause in ledger.pauses()}


def attention(request: Request) -> Response:
    ledger = ledger_of(request)
    pauses, found = _pauses(ledger), ledger.effects()
    effects = {name: found.get(name, Effect()) for name in sorted({*found, *filter(None, pauses)})}
    return render(
        request,
        "attention",
        effects=effects,
        pauses=pauses,
        doubts=sum(it.counts["in_doubt"] for it in effects.values()),
        total=sum(it.counts["attention"] for it in effects.values()),
        recent=found.keys(),
        log=ledger.pause_log()[:10],
        selected=request.query_params.get("select"),
        where=ledger.where,
    )


def _asked(request: Request) -> dict[str, str]:
    return {name: request.query_params.get(name, "").strip() for name in _FIELDS}


def _matches(
    ledger: LedgerView, asked: Mapping[str, str], after: Place | None = None, size: int | None = None
) -> Iterator[tuple[Place, Entry]]:
    """Newest first. The one box, `q`, stands for each of owner, thread and key that is not given."""
    if asked["hours"] not in ("", *PERIODS):
        raise GuardConfigError("Choose a time from the list.")
    since = timedelta(hours=int(asked["hours"])) if asked["hours"] else None
    status = cast("EntryStatus | None", asked["status"] or None)
    free = [name for name in ("owner", "thread", "key") if not asked[name]] if asked["q"] else []
    sources = []
    for given in [{**asked, name: asked["q"]} for name in free] or [{**asked}]:
        name, thread, owner, key = (given[it] or None for it in ("name", "thread", "owner", "key"))
        selection = ledger._selection(name, status, thread, owner, key, since, None)
        sources.append(ledger.newest(selection, status, after, size))
    merged = heapq.merge(*sources, key=lambda found: found[0], reverse=True)
    return islice((next(same) for _, same in groupby(merged, lambda found: found[0])), size)


def search(request: Request) -> Response:
    ledger, asked = ledger_of(request), _asked(request)
    age, _, id = request.query_params.get("after", "").partition("_")
    try:
        after = Place(float(age), id) if age else None
    except ValueError:
        raise GuardConfigError("That link is damaged. Search again.") from None
    found = list(_matches(ledger, asked, after, _PAGE + 1))
    if not found and len(asked["q"]) >= _SHORT_ID and (named := ledger.get(asked["q"])):
        return RedirectResponse(link(request, f"/entries/{named.id}"), 303)
    last = found[_PAGE - 1][0] if len(found) > _PAGE else None
    return render(
        request,
        "search",
        asked=asked,
        entries=[entry for _, entry in found[:_PAGE]],
        older=last and f"{last.created_at!r}_{last.id}",
        pauses=_pauses(ledger),
    )


def export(request: Request) -> Response:
    entries = (entry for _, entry in _matches(ledger_of(request), _asked(request)))
    first = list(islice(entries, 1))  # so that a mistake, or an outage, gets its screen
    lines = sheet.lines(chain(first, entries), with_request=True)
    headers = {"content-disposition": 'attachment; filename="entries.csv"'}
    return StreamingResponse(lines, media_type="text/csv", headers=headers)


def entry(request: Request) -> Response:
    found = _required(ledger := ledger_of(request), request.path_params["id"])
    fields = ledger.usual_fields(found.name) if found.status == "in_doubt" or found.stopped_threads else []
    return render(request, "entry", entry=found, undo=ledger.undo_of(found), fields=fields, pauses=_pauses(ledger))


def _required(ledger: LedgerView, id: str) -> Entry:
    if (found := ledger.get(id)) is None:
        raise HTTPException(404, "This ledger has no such entry. Try searching for its order, customer or thread.")
    return found


def erasure(request: Request) -> Response:
    ledger, subject = ledger_of(request), subject_in(request.query_params)
    if "id" in subject:
        _required(ledger, subject["id"])
    preview = ledger.erase(**subject, dry_run=True)
    return render(request, "erase", subject=subject, preview=preview, seen=token_of(preview), pauses=_pauses(ledger))


def subject_in(fields: Mapping[str, str]) -> dict[str, Any]:
    return {name: fields[name] for name in ("owner", "thread_id", "id") if name in fields}


def token_of(preview: Erasure) -> str:
    ids: Iterable[str] = sorted(preview.erased)
    return hashlib.sha256(" ".join(ids).encode()).hexdigest()[:12]
