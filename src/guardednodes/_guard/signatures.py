"""The guards' arguments, each with its type, its default and its meaning, for type checkers and for `help()`."""

import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from datetime import timedelta
from inspect import Parameter
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, TypeVar, get_args

from typing_extensions import Doc

from .._ledger.ledger import Ledger
from .._model.keys import FromContext, Scope
from .._model.recovery import IN_FLIGHT_FOR, NotAppliedWhen, Reconcile, Recovery, TransactionOn
from .._model.verdicts import Applied, NotApplied

F = TypeVar("F", bound=Callable[..., Any])
Key: TypeAlias = str | Scope | FromContext | Sequence[str | Scope | FromContext] | Callable[[Any], object]

DEFAULTS: dict[str, Any] = {  # the others are None
    "on_change": "raise",
    "on_doubt": "raise",
    "in_flight_for": IN_FLIGHT_FOR,
    "wait": timedelta(seconds=30),
    "trust_flag": False,
    "transaction": False,
    "own_key": False,
    "shared": False,
}
_NAME = Doc('The effect\'s lasting name, such as "shop.charge". It is part of every key.')
_KEY = Doc(
    "What makes two calls the same effect: a field's name, `PER_THREAD`, `from_context(name)`, a tuple of those, or a "
    "function."
)
_LEDGER = Doc("Where the effect is recorded, before it starts and after it ends.")
_ON_DOUBT = Doc("When the outcome can't be known: raise `EffectInDoubt`, or ask a person.")
_JUDGE = Doc("Where failures are returned and not raised, it gives the verdict on a result, or None for a doubt.")


class Identity(TypedDict):
    """What a tool and a function must have."""

    name: Annotated[str, _NAME]
    key: Annotated[Key, _KEY]
    ledger: Annotated[Ledger, _LEDGER]


class EffectOptions(TypedDict, total=False):
    """The arguments that nodes, tools and functions share, beside `name`, `key` and `ledger`."""

    request: Annotated[
        str | Sequence[str] | Callable[[Any], object] | None,
        Doc("What the effect sends: fields' names, or a function. `()` says that the key is all there is."),
    ]
    on_change: Annotated[
        Literal["raise", "keep"],
        Doc("For another request under the same key: raise `KeyConflict`, or keep the first."),
    ]
    dedupes_for: Annotated[
        timedelta | None,
        Doc("How long the far end ignores a repeat of `current_key()`. It must be longer than `in_flight_for`."),
    ]
    own_key: Annotated[bool, Doc("The far end deduplicates on an id of your own, in place of `current_key()`.")]
    reconcile: Annotated[
        Reconcile | None,
        Doc("Looks a doubt up at the far end. It gives `Applied(update)`, `NotApplied()`, or None if it can't tell."),
    ]
    in_flight_for: Annotated[timedelta, Doc("How long a send can still land after its attempt has ended.")]
    not_applied: Annotated[
        NotAppliedWhen | None,
        Doc("The exceptions that prove that nothing happened: classes, or a predicate on the exception."),
    ]
    wait: Annotated[timedelta, Doc("How long to wait for another worker that is running this effect.")]
    recovery: Annotated[
        Recovery | None, Doc("What a rollback or a commit does with the effect. None means `Irreversible()`.")
    ]
    expires_after: Annotated[timedelta | None, Doc("How long after it was done the effect may be done again.")]
    transaction: Annotated[
        TransactionOn, Doc("True or a SQLAlchemy engine, for an effect that is SQL on the ledger's own database.")
    ]


class NodeOptions(EffectOptions, total=False):
    flag: Annotated[
        str | None,
        Doc("The state field that is set with the update: a `Flag`, a bool or `Flags`. Optional with a ledger."),
    ]
    name: Annotated[str | None, _NAME]
    key: Annotated[Key | None, _KEY]
    ledger: Annotated[Ledger, _LEDGER]
    on_doubt: Annotated[Literal["raise", "interrupt"], _ON_DOUBT]
    on_skip: Annotated[
        Callable[[Any], Any] | None,
        Doc("Gives what a skipped visit returns. An effect that routes needs it with no ledger, or with `trust_flag`."),
    ]
    trust_flag: Annotated[bool, Doc("Skip on a set flag that has no entry, for threads from before the ledger.")]


class FunctionOptions(EffectOptions, total=False):
    on_doubt: Annotated[Literal["raise", "interrupt"], _ON_DOUBT]
    judge: Annotated[Callable[[Any], Applied | NotApplied | None] | None, _JUDGE]


class ToolOptions(EffectOptions, total=False):
    on_doubt: Annotated[
        Literal["raise", "interrupt", "reply"],
        Doc("When the outcome can't be known: raise `EffectInDoubt`, ask a person, or tell the model."),
    ]
    judge: Annotated[Callable[[Any], Applied | NotApplied | None] | None, _JUDGE]
    shared: Annotated[bool, Doc("Any conversation may see and undo what another has done.")]


class ToolDefaults(ToolOptions, total=False):
    key: Annotated[Key, _KEY]


TOOL_ARGUMENTS = (*Identity.__annotations__, *ToolOptions.__annotations__)


class _Text(str):
    """What a signature shows with no quotes."""

    def __repr__(self) -> str:
        return self


def spelled_out(*options: Any, **defaults: object) -> Callable[[F], F]:
    """Put the fields of these `TypedDict`s in place of a guard's `**` parameter, and at the end of its docstring.

    A type checker reads them through `Unpack`, but `help()` and Jupyter do not.
    """
    hints = {name: hint for it in options for name, hint in it.__annotations__.items()}
    required = {name for it in options for name in it.__required_keys__}
    defaults = {**DEFAULTS, "ledger": _Text("<no ledger>"), **defaults, **dict.fromkeys(required, Parameter.empty)}
    parameters, lines = [], []
    for name in sorted(hints, key=lambda name: name not in ("flag", *Identity.__annotations__)):
        kind, doc = get_args(hints[name])
        shown = Parameter(name, Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=_in_brief(kind))
        parameters.append(shown)
        lines += [f"    {shown}", textwrap.indent(textwrap.fill(doc.documentation, 100), " " * 8)]

    def decorate(guard: F) -> F:
        function: Any = vars(guard)["__init__"] if isinstance(guard, type) else guard
        signature = inspect.signature(function)
        own = [
            it.replace(annotation=_Text(it.annotation)) if isinstance(it.annotation, str) else it
            for it in signature.parameters.values()
            if it.kind != it.VAR_KEYWORD
        ]
        function.__signature__ = inspect.Signature([*own, *parameters])
        guard.__doc__ = "\n".join([inspect.cleandoc(guard.__doc__ or ""), "", "Guard arguments:", *lines])
        return guard

    return decorate


def _in_brief(kind: object) -> _Text:
    """A type as people write it, with no modules."""
    return _Text(re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(kind)).replace("NoneType", "None"))
