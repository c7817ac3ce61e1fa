"""Write docs/api.md from the docstrings: `python -m tests.manual.reference`."""

import ast
import inspect
import itertools
import re
import textwrap
from pathlib import Path

import guardednodes
from guardednodes import agents, testing, ui

PAGE = Path(__file__).parents[2] / "docs/api.md"
INTRODUCTION = """\
# API

This page is made from the docstrings, so `help()` says the same. Import each name from `guardednodes`, unless its
section names another module. Durations are `timedelta`s, and `guardednodes.__version__` is the version."""
SECTIONS = {
    "Guards": "guarded_node split_node pure_node guarded_function guarded_tool undo_tool Flag Flags current_connection",
    "Keys": "current_key idempotency_key from_context PER_THREAD PER_TURN PER_CALL fingerprint",
    "Doubts": "Applied NotApplied answer sweep recover arecover StoppedThread",
    "Undo": "Idempotent Isolated Reversible Irreversible Plan commit_node rollback_node",
    "Ledgers": "open_ledger SQLiteLedger PostgresLedger Ledger Entry",
    "`guardednodes.agents`": "GuardMiddleware",
    "`guardednodes.testing`": "crash_test CrashReport sandbox assert_pure check_graph Finding",
    "`guardednodes.ui`": "app",
}
PUBLIC = {name: getattr(module, name) for module in (guardednodes, agents, testing, ui) for name in module.__all__}
ERRORS = {name: it for name, it in PUBLIC.items() if isinstance(it, type) and issubclass(it, Exception)}
WITH_MEMBERS = ("Ledger", "Plan", "CrashReport")
MADE_BY_THE_LIBRARY = ("Ledger", "Entry", "CrashReport")


def docstring(name):
    """That of a constant or an annotation stands under its assignment, where only the source has it."""
    if inspect.isclass(PUBLIC[name]) or inspect.isfunction(PUBLIC[name]):
        return inspect.getdoc(PUBLIC[name])
    for path in Path(guardednodes.__file__).parent.rglob("*.py"):
        if f"\n{name}: " in (source := path.read_text()):
            for first, second in itertools.pairwise(ast.parse(source).body):
                if isinstance(first, ast.AnnAssign) and first.target.id == name:
                    return second.value.value


def call(name, function, spelled_out=()):
    """How it is called, with its defaults and without its types."""
    kept = [it for it in inspect.signature(function).parameters.values() if it.name not in ("self", *spelled_out)]
    text = str(inspect.Signature([it.replace(annotation=it.empty) for it in kept]))
    return f"`{name}{text[:-1]}{', **guard' * bool(spelled_out)})`"


def guard_arguments(text):
    """Each argument that `spelled_out` has listed, with its type, its default and its meaning."""
    found = re.findall(r"^    (\w+): (.*?)(?: = (.*))?\n((?:        .*\n?)+)", text, re.MULTILINE)
    return {name: (kind, default, " ".join(says.split())) for name, kind, default, says in found}


def table(arguments, explained):
    """Those that `guarded_node` has explained in the same way are only named."""
    rows = ["| argument | default | type | meaning |", "|---|---|---|---|"]
    for name, (kind, default, says) in arguments.items():
        if explained.get(name) != (kind, default, says):
            kind, default = kind.replace(" | ", r"\|"), f"`{default}`" if default else "required"
            rows.append(f"| `{name}` | {default} | `{kind}` | {says} |")
    if len(rows) == 2:
        return ["It takes all the arguments of `guarded_node`."]
    same = [f"`{name}`" for name in arguments if explained.get(name) == arguments[name]]
    return ["\n".join(rows), *[f"These are as for `guarded_node`: {', '.join(same)}."] * bool(same)]


def paragraphs(text):
    """A docstring as Markdown. An indented section is an example, or a list of `name: meaning`."""
    prose, *sections = re.split(r"^(\w+):\n(?=    )", text, flags=re.MULTILINE)
    yield prose.strip()
    for title, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if title == "Example":
            around_a_function = r"(?m)\n\n(?=@|def )|^ .*\n\n(?=\S)"  # where ruff wants a second blank line
            yield "```python\n" + re.sub(around_a_function, r"\g<0>\n", body.strip()) + "\n```"
        else:
            items = [" ".join(item.split()).split(": ", 1) for item in re.split(r"\n(?=\S)", body.strip())]
            yield "\n".join(f"- `{names.replace(', ', '`, `')}`: {says}" for names, says in items)


def entry(name, explained):
    thing, (text, _, listed) = PUBLIC[name], docstring(name).partition("Guard arguments:\n")
    arguments = guard_arguments(listed)
    yield f"### `{name}`"
    if (inspect.isclass(thing) or inspect.isfunction(thing)) and name not in MADE_BY_THE_LIBRARY:
        yield call(name, thing, arguments)
    yield from paragraphs(text)
    if arguments:
        yield from table(arguments, {} if name == "guarded_node" else explained)
    if name in WITH_MEMBERS:
        yield "\n".join(
            f"- {call(member, it) if callable(it) else f'`{member}`'}: {' '.join(it.__doc__.split())}"
            for member, it in vars(thing).items()
            if not member.startswith("_") and (inspect.isfunction(it) or isinstance(it, property)) and it.__doc__
        )


def written():
    explained, parts = guard_arguments(docstring("guarded_node")), [INTRODUCTION]
    for heading, names in SECTIONS.items():
        parts += [f"## {heading}", *(part for name in names.split() for part in entry(name, explained))]
    errors = sorted(ERRORS, key=lambda name: name != "GuardError")
    parts += ["## Errors", "All can be pickled. [Troubleshooting](troubleshooting.md#by-error) says what to do."]
    parts += ["\n".join(f"- `{name}`: {docstring(name)}" for name in errors)]
    return "\n\n".join(parts).replace("datetime.timedelta", "timedelta").replace("=Ellipsis", "=...") + "\n"


if __name__ == "__main__":
    PAGE.write_text(written())
