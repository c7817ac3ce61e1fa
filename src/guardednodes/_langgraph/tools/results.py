"""A tool's result, and what stands for it in the ledger."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from langchain_core.messages import ToolMessage

from ..._model.errors import LedgerError
from ..._model.verdicts import Applied
from ..._model.views import WITH_TEXT
from ..._protocol.policy import Visit
from ..updates import Change, each_command
from . import messages
from .replay import rendered

HANDOFF = "guardednodes_handoff"  # the one field of a recorded result that was raised, and is raised again on a replay


def is_handoff(content: Any) -> bool:
    return type(content) is dict and content.keys() == {HANDOFF}


class Shape:
    """Whether a tool returns its content alone, or in a pair with an artifact."""

    def __init__(self, in_pairs: bool) -> None:
        self._in_pairs = in_pairs

    def split(self, result: Any) -> tuple[Any, Any]:
        """A pair comes back from the ledger as a list, and a verdict may have given only the content."""
        if self._in_pairs and isinstance(result, tuple | list) and len(result) == 2:
            return result[0], result[1]
        return result, None

    def join(self, content: Any, artifact: Any = None) -> Any:
        return (content, artifact) if self._in_pairs else content

    def accept(self, result: Any) -> Any:
        content, artifact = self.split(result.update if isinstance(result, Applied) else result)
        return self.join(messages.as_objects(content), artifact)

    def each_update(self, result: Any, change: Change) -> Any:
        """A copy of a result, with this change to each update that its `Command`s carry."""
        content, artifact = self.split(result)
        if is_handoff(content):
            command, call_id = content[HANDOFF]
            return self.join({HANDOFF: [each_command(command, change), call_id]})
        return self.join(each_command(content, change), artifact) if messages.has_command(content) else result

    def to_store(self, result: Any, visit: Visit, mark: Callable[[Any], Any] = lambda content: content) -> Any:
        """What can't be stored is kept as the text that a model would get for it."""
        content, artifact = self.split(result)
        if is_handoff(content):
            command, call_id = content[HANDOFF]
            return self.join({HANDOFF: [_artifacts_or_text(mark(command), visit), call_id]})
        content = _artifacts_or_text(mark(content), visit)
        if messages.has_command(content):
            return self.join(content, _or_text(artifact, visit))
        if isinstance(content, ToolMessage):
            return self.join(content)
        stored = self.join(_or_text(content, visit), _or_text(artifact, visit))
        if _is_json(value := self.split(stored)[0]) or messages.reply_in(value):
            return stored
        if rendered(_read_back(value, visit)) == (text := rendered(content)):
            return stored
        return {WITH_TEXT: [stored, self.join(text, self.split(stored)[1])]}


def _artifacts_or_text(content: Any, visit: Visit) -> Any:
    def of_item(item: Any) -> Any:
        if not isinstance(item, ToolMessage) or item.artifact is None:
            return item
        return item.model_copy(update={"artifact": _or_text(item.artifact, visit)})

    def of_list(items: list[Any]) -> list[Any]:
        return [of_item(item) for item in items]

    return messages.with_lists(of_list(content) if type(content) is list else of_item(content), of_list)


def _is_json(value: Any) -> bool:
    try:
        return isinstance(value, str) or bool(json.dumps(value))
    except (TypeError, ValueError, RecursionError):
        return False


def _read_back(value: Any, visit: Visit) -> Any:
    return visit.codec.decode(visit.codec.encode(value, "It"), visit.blank())


def _or_text(value: Any, visit: Visit) -> Any:
    try:
        if value is not None and type(value) is not str:
            _read_back(value, visit)
    except LedgerError:
        return rendered(value)
    return value
