"""Templates, which escape all that they are given, and how values are spelt in them."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from .._cli.output import as_data, counted, escaped
from . import _words
from ._gate import person_of

_STYLE = files(__package__).joinpath("style.css").read_text("utf-8")
_LONGEST = 20_000  # characters of a payload


def link(request: Request, path: str, **query: object) -> str:
    """It holds under any prefix, and behind a proxy."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{request.scope.get('root_path', '').rstrip('/')}{path}{f'?{given}' if given else ''}"


def render(request: Request, template: str, code: int = 200, /, **values: Any) -> HTMLResponse:
    def url(path: str, **query: object) -> str:
        return link(request, path, **query)

    done = request.query_params.get("done", "")
    notice = _words.notice(done, request.query_params.get("n", ""))
    shared = {"url": url, "person": person_of(request), "notice": notice, "done": done, "screen": template}
    text = _templates.get_template(f"{template}.html").render(shared | values)
    return HTMLResponse(text.encode(errors="backslashreplace"), code)


def problem(request: Request, status: int, title: str, text: str) -> HTMLResponse:
    return render(request, "problem", status, title=title, text=text, status=status)


def stylesheet(request: Request) -> Response:
    return Response(_STYLE, media_type="text/css")


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    for size, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return "just now"


def _pretty(value: Any) -> str:
    text = json.dumps(as_data(value), indent=2, ensure_ascii=False, default=str)
    lines = map(escaped, text[:_LONGEST].split("\n"))
    return "\n".join([*lines, *["… `guardednodes show` has the rest."] * (len(text) > _LONGEST)])


def _brief(value: Any) -> str:
    def spelt(item: Any) -> str:
        return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, default=str)

    data = as_data(value)
    text = " · ".join(f"{name}: {spelt(it)}" for name, it in data.items()) if isinstance(data, dict) else spelt(data)
    return text if len(text) <= 160 else f"{text[:159]}…"


def _as_text(value: object) -> object:
    """Stored text can't turn the rest of a line around, or hide in it."""
    return "\n".join(map(escaped, value.split("\n"))) if type(value) is str else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"ago": _ago, "pretty": _pretty, "brief": _brief, "counted": counted}
_templates.filters["moment"] = lambda seconds: datetime.fromtimestamp(seconds, UTC)
_templates.globals["words"] = _words
