"""The manual's examples, as its pages mark them.

- A `python` block is a program, and the `text` blocks after it are what it prints. `...` there stands for anything.
- One that starts with `# Continues` is added to the program above it.
- One that starts with a comment such as `# shop.py` is that file. "Run `python shop.py`" runs it, and pytest runs a
  `test_*.py`.
- Where a second run prints something else, a paragraph after the example has the words "A second run".
"""

import re
import textwrap
from dataclasses import dataclass

from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
_BLOCK = re.compile(r"^ *```(\w+)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


@dataclass
class Example:
    name: str
    files: dict[str, str]
    runs: str
    shown: str = ""
    of_second_run: str = ""


def blocks(page, language, heading=None):
    """A page's code in one language, or that of one of its sections."""
    text = page.read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [textwrap.dedent(code) for kind, code in _BLOCK.findall(text) if kind == language]


def examples(page):
    found, files = [], {}

    def add(runs, **more):
        found.append(Example(f"{page.relative_to(ROOT)} #{len(found) + 1}", files | more, runs))

    _, *parts = _BLOCK.split(page.read_text())
    for kind, code, prose in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if kind == "text":
            found[-1].shown += code
        elif kind == "python" and code.startswith("# Continues"):
            found[-1].files["example.py"] += code
        elif kind == "python" and (named := re.match(r"# (\w+\.py)\n", code)):
            files[named[1]] = code
            if named[1].startswith("test_"):
                add(named[1])
        elif kind == "python":
            add("example.py", **{"example.py": code})
        for paragraph in prose.split("\n\n"):
            if "A second run " in paragraph and found:
                found[-1].of_second_run = paragraph
            if command := re.search(r"Run `python (\w+\.py)`", paragraph):
                add(command[1])
    return found
