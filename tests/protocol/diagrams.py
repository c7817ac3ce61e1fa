"""The diagrams in docs/internals/state-machines.md, drawn from the tables that the code uses."""

import re

from support import ROOT

from guardednodes._model.machines import MACHINES

PAGE = ROOT / "docs/internals/state-machines.md"


def diagram(machine):
    events = {}
    for (start, event), end in machine.arrows.items():
        events.setdefault(f"{start or 'none'} --> {end or 'none'}", []).append(event)
    first = next(iter(machine.arrows))[0] or "none"
    lines = [f"[*] --> {first}", *(f"{arrow}: {', '.join(names)}" for arrow, names in events.items())]
    return "```mermaid\nstateDiagram-v2\n" + "".join(f"    {line}\n" for line in lines) + "```"


def redrawn():
    """The page, with the first diagram under each machine's heading drawn afresh."""
    page = PAGE.read_text()
    for machine in MACHINES:
        pattern = rf"(## {machine.name.capitalize()}\n.*?)```mermaid\n.*?```"
        page, count = re.subn(
            pattern, lambda found, new=machine: found[1] + diagram(new), page, count=1, flags=re.DOTALL
        )
        assert count, f"{PAGE.name} has no heading with a diagram for {machine.name}"
    return page
