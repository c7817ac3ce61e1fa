"""The file of verdicts: `list` writes its shape, a person fills it in, and `resolve --from` reads it."""

from __future__ import annotations

import csv
import dataclasses
import difflib
import io
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from guardednodes import Applied, Entry, GuardConfigError, NotApplied

from .output import as_data

_LISTED = ("id", "seen", "status", "name", "parts", "key", "threads", "first_sent", "error")
COLUMNS = (*_LISTED, "verdict", "update", "reason")
_READ = ("id", "seen", "verdict", "update", "reason")
_VERDICTS = ("applied", "not_applied")
_KNOWN = {*COLUMNS, *(field.name for field in dataclasses.fields(Entry))}
_TOKEN = re.compile(r"[0-9a-fA-F]{12}")
_OBJECT = re.compile(r"\{.*:.*\}", re.DOTALL)
_AS_TEXT = "'"  # a spreadsheet takes no cell that starts so for a number, a date or a formula


def lines(entries: Iterable[Entry], *, with_request: bool = False) -> Iterator[str]:
    """It is all ASCII, so it survives whichever encoding a spreadsheet reads it in."""
    yield _line([*COLUMNS, *["owner", "thread_id", "request"] * with_request])
    for it in entries:
        first_sent = f"{it.first_sent_at:%Y-%m-%d %H:%M:%S} UTC" if it.first_sent_at else ""
        cells = [it.id, _AS_TEXT + it.seen, it.status, _as_cell(it.name), json.dumps(it.parts), it.key]
        cells += [json.dumps(it.stopped_threads), first_sent, _as_cell(it.error or ""), "", "", ""]
        if with_request:
            request = "" if it.request is None else json.dumps(as_data(it.request), default=str)
            cells += [_as_cell(it.owner or ""), _as_cell(it.thread_id or "")]
            cells.append(request if request[:1] in "{[" else _AS_TEXT + request)
        yield _line(cells)


def _line(cells: Iterable[str]) -> str:
    """Where a semicolon divides cells, it could start one."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(cell.replace(";", "\\u003b") for cell in cells)
    return text.getvalue()


def _as_cell(text: str) -> str:
    plain = json.dumps(text)[1:-1]
    return plain if not plain or plain[0].isalpha() else _AS_TEXT + plain


class Line(NamedTuple):
    id: str
    seen: str | None
    verdict: Applied | NotApplied
    reason: str | None


def read(source: str) -> Iterator[tuple[int, Mapping[str, Any] | str]]:
    """Each row's line number, and its fields or else what is wrong with it."""
    try:
        text = (sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise GuardConfigError(f"{source} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise GuardConfigError(f"Line {number} is not UTF-8 text. Save the file as CSV in UTF-8.") from None
    if re.match(r"\s*\[\s*[]{]", text):
        raise GuardConfigError("The file must have one JSON object on each line, not a list of them.")
    is_json = re.search(r'^[ \t]*\{(?!\s*"")', text, re.MULTILINE)  # JSON in a cell of a CSV has its quotes doubled
    return _json_rows(text) if is_json else _csv_rows(text)


def _json_rows(text: str) -> Iterator[tuple[int, Mapping[str, Any] | str]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                row = _loads(line)
                yield number, _json_fields(row) if isinstance(row, dict) else "it is not one JSON object"
        except ValueError as error:
            yield number, f"it is not one JSON object ({error})"


def _json_fields(row: dict[str, Any]) -> Mapping[str, Any] | str:
    names = [name.strip().lower() for name in row]
    fields = dict(zip(names, row.values(), strict=True))
    return _fault_in(names) or _astray(names, fields) or fields


def _csv_rows(text: str) -> Iterator[tuple[int, Mapping[str, Any] | str]]:
    if not text.strip():
        return
    lines = io.StringIO(text, newline="").readlines()
    above, divider = _find_header(lines)
    reader = csv.reader(lines[above:], delimiter=divider, skipinitialspace=True, strict=True)
    number = above + 1
    try:
        for place, cells in enumerate(map(_cells, reader)):
            if not place:
                header = _header(cells, number)
            elif any(cells):
                yield number, _fields(header, cells)
            number = above + reader.line_num + 1
    except csv.Error as error:
        yield number, f"it is not CSV ({error}). A cell with a quote in it goes in quotes, with its own doubled"


def _cells(row: list[str]) -> list[str]:
    return [cell.strip().removeprefix(_AS_TEXT) for cell in row]


def _find_header(lines: list[str]) -> tuple[int, str]:
    """Count the lines above the header, such as a title or Excel's `sep=;`, and give the header's divider.

    The header is the first line that names `id` and `verdict`. With none, the nearest is given, for an error to name.
    """
    nearest, most, first_verdict = (0, ","), 0, None
    for above, line in enumerate(lines):
        for divider in ",;\t":
            words = {_spelt(cell.strip("\"' \r\n")) for cell in line.split(divider)}
            if {"id", "verdict"} <= words:
                if first_verdict is not None:  # as when the header was sorted with the rows
                    raise GuardConfigError(
                        f"Line {first_verdict + 1} has a verdict, and is above the header on line {above + 1}. "
                        "Move it below."
                    )
                return above, divider
            if first_verdict is None and words.intersection(_VERDICTS):
                first_verdict = above
            if len(words & _KNOWN) > most:
                nearest, most = (above, divider), len(words & _KNOWN)
    return nearest


def _header(cells: list[str], number: int) -> list[str]:
    names = [cell.lower() for cell in cells]
    if missing := [name for name in ("id", "verdict") if name not in names]:
        problem = f"it has no column {missing[0]!r}"
    elif not (problem := _fault_in(names)):
        return names
    raise GuardConfigError(f"Line {number} must be a header such as `list --csv` writes, but {problem}.")


def _fault_in(names: list[str]) -> str:
    """Say what is wrong with these columns' names, if anything. A misspelt one must not lose what stands under it."""
    for meant in _READ:
        if names.count(meant) > 1:
            return f"it has the column {meant!r} twice"
        for name in own_columns(names):
            stands_in = meant not in names and meant in re.findall("[a-z]+", name)
            is_up_to_its_cells = meant == "seen" and meant in names  # a token can be told from a note
            if (_is_typo(name, meant) and not is_up_to_its_cells) or stands_in:
                return _looks_like(name, meant)
    return ""


def _is_typo(name: str, meant: str) -> bool:
    return abs(len(name) - len(meant)) <= 1 and bool(difflib.get_close_matches(name, [meant], cutoff=0.75))


def _looks_like(name: str, meant: str) -> str:
    return f"{name!r} looks like {meant!r}. Correct it, or if it holds your own notes, call it 'notes'"


def _astray(names: list[str], fields: Mapping[str, Any]) -> str:
    """Say which of a row's own cells seems meant to be read, if any."""
    lacks_update = "update" not in names and _spelt(str(fields.get("verdict")).strip()) == "applied"
    for name in own_columns(fields):
        text = str(fields[name] or "").strip()
        if text and _is_typo(name, "seen") and (_TOKEN.fullmatch(text) or not fields.get("seen")):
            return _looks_like(name, "seen")
        if lacks_update and _OBJECT.fullmatch(text):
            return (
                f"{name!r} holds JSON, and there is no 'update'. If that is the effect's result, call it 'update'. "
                "If not, add an empty 'update'"
            )
    return ""


def own_columns(names: Iterable[str]) -> list[str]:
    """The names that are the user's own, once each."""
    return [name for name in dict.fromkeys(names) if name and name not in _KNOWN]


def _spelt(word: str) -> str:
    return re.sub(r"[\s_-]+", "_", word.lower())


def _fields(header: list[str], cells: list[str]) -> Mapping[str, Any] | str:
    if any(cell and not (place < len(header) and header[place]) for place, cell in enumerate(cells)):
        return "it has a cell under no column. A cell with a comma in it goes in quotes"
    fields: dict[str, Any] = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    try:
        return _astray(header, fields) or fields | ({"update": _loads(fields["update"])} if "update" in fields else {})
    except ValueError as error:
        return f"""its update is not JSON, such as {{"receipt": "r-1"}} ({error})"""


def _loads(text: str) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("it has a name twice")
        return found

    try:
        return json.loads(text, object_pairs_hook=once_each)
    except json.JSONDecodeError as error:
        found, place = text[error.pos : error.pos + 1], f"character {error.pos + 1}"
        if found.isascii():
            raise ValueError(f"{error.msg} at {place}") from None
        name = unicodedata.name(found, ascii(found)).lower()
        fix = "use straight quotes" if "quotation" in name else "take it out"
        raise ValueError(f"{place} is a {name}, so {fix}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def line_of(fields: Mapping[str, Any] | str) -> Line | None:
    """None if it has no verdict yet."""
    if isinstance(fields, str):
        raise GuardConfigError(f"{fields}.")
    for name in ("id", "seen", "verdict", "reason"):
        if not isinstance(fields.get(name), str | None):
            raise GuardConfigError(f"its {name} must be text, not {json.dumps(fields[name])}.")
    id, seen, word, reason = ((fields.get(name) or "").strip() for name in ("id", "seen", "verdict", "reason"))
    spelt, update = _spelt(word), fields.get("update")
    if spelt and spelt not in _VERDICTS:
        raise GuardConfigError(f"its verdict must be applied or not_applied, or blank, and it is {word!r}.")
    if update is not None and spelt != "applied":
        raise GuardConfigError("it has an update, which goes only with the verdict applied.")
    if not spelt:
        return None
    if not id:
        raise GuardConfigError("it has no id.")
    verdict = Applied({} if update is None else update) if spelt == "applied" else NotApplied()
    return Line(id, seen.lower() or None, verdict, reason or None)
