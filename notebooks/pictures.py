"""The notebooks' pictures, drawn with matplotlib so that they need no network."""

import io
from itertools import pairwise

from IPython.display import Image
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Rectangle

INK, FAINT, ALARM = "#1f2933", "#52606d", "#b42318"
GREY, GREEN, BLUE, YELLOW, RED = "#f0f4f8", "#d9f2e0", "#d6e8fb", "#fdf0c8", "#fbd9d5"
FILLS = {
    "pure": GREY,
    "idempotent": GREEN,
    "isolated": BLUE,
    "reversible": YELLOW,
    "irreversible": RED,
    "guarded": BLUE,
}


class _Canvas:
    """Measured in inches, from the top left corner."""

    def __init__(self, width, height):
        self.figure = Figure(figsize=(width, height), facecolor="white")
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        self.axes.axis("off")

    def text(self, x, y, text, size=10, colour=INK, **style):
        self.axes.text(x, y, text, size=size, color=colour, **{"ha": "center", "va": "center", **style})

    def box(self, x, y, width, height, fill, rounding=0.08):
        corner, shape = (x - width / 2, y - height / 2), f"round,pad=0,rounding_size={rounding}"
        self.axes.add_patch(FancyBboxPatch(corner, width, height, boxstyle=shape, fc=fill, ec=INK, lw=0.9, zorder=2))

    def arrow(self, *points, dashed=False):
        (x0, y0), (x1, y1) = points[-2:]
        share = 0.1 / abs(complex(x1 - x0, y1 - y0))
        neck = (x1 - (x1 - x0) * share, y1 - (y1 - y0) * share)
        line = zip(*points[:-1], neck, strict=True)
        self.axes.plot(*line, color=FAINT, lw=1.2, ls=(0, (3, 2)) if dashed else "-", zorder=1)
        head = FancyArrowPatch(neck, (x1, y1), arrowstyle="-|>", mutation_scale=12, color=FAINT, shrinkA=0, shrinkB=0)
        self.axes.add_patch(head)

    def image(self, alt):
        data = io.BytesIO()
        self.figure.savefig(data, format="png", dpi=150, metadata={"Software": None})
        return Image(data.getvalue(), width=round(self.figure.get_figwidth() * 90), alt=alt)


def draw_graph(graph, **kinds):
    """A small compiled graph, left to right. Keywords caption its nodes, as in `prepare="pure"`."""
    shape = graph.get_graph()
    columns, seen = [], set()
    reached = {"__start__"}
    while reached:
        columns.append(sorted(reached))
        seen |= reached
        reached = {edge.target for edge in shape.edges if edge.source in reached} - seen

    pitch = min(1.9, 10.4 / len(columns))
    top, drop, height = 0.5, 0.95, 0.6
    spot = {
        name: (0.55 + across * pitch, top + down * drop)
        for across, column in enumerate(columns)
        for down, name in enumerate(column)
    }
    half = {name: 0.3 if name.startswith("__") else pitch * 0.38 for name in spot}
    loops = any(spot[edge.target][0] <= spot[edge.source][0] for edge in shape.edges)
    bottom = max(top + 0.5 * loops, *(y for _, y in spot.values())) + 0.5
    canvas = _Canvas(1.1 + (len(columns) - 1) * pitch, bottom)

    for name, (x, y) in spot.items():
        if name.startswith("__"):
            canvas.box(x, y, 2 * half[name], 0.34, "white", rounding=0.17)
            canvas.text(x, y, name.strip("_"), 9, FAINT)
            continue
        canvas.box(x, y, 2 * half[name], height, FILLS.get(kinds.get(name), "white"))
        canvas.text(x, y - 0.1 * (name in kinds), name, 11)
        canvas.text(x, y + 0.14, kinds.get(name, ""), 9, FAINT)

    for edge in shape.edges:
        (x0, y0), (x1, y1) = spot[edge.source], spot[edge.target]
        if x1 > x0:
            points = [(x0 + half[edge.source], y0), (x1 - half[edge.target], y1)]
            if y1 > y0:
                points = [(x0, y0 + height / 2), (x1 - half[edge.target], y1 - height / 3)]
        elif y0 > y1:
            points = [(x0 - half[edge.source], y0), (x1, y0), (x1, y1 + height / 2)]
        else:
            points = [(x0, y0 + height / 2), (x0, y0 + 0.75), (x1, y0 + 0.75), (x1, y1 + height / 2)]
        canvas.arrow(*points, dashed=edge.conditional)
    arrows = ", ".join(f"{edge.source.strip('_')} to {edge.target.strip('_')}" for edge in shape.edges)
    return canvas.image(f"A graph with these edges: {arrows}.")


def _timelines(rows, alt):
    """A row is its title, its three steps, and what a crash in each gap leads to: (text, fill)."""
    width, step, pitch, spacing = 9.2, 1.3, 3.7, 1.45
    canvas = _Canvas(width, len(rows) * spacing + 0.1)
    for number, (title, steps, gaps) in enumerate(rows):
        y = 0.95 + number * spacing
        canvas.text(0.25, y - 0.67, title, 11, ha="left", weight="bold")
        xs = [0.25 + step / 2 + index * pitch for index in range(len(steps))]
        for x, text in zip(xs, steps, strict=True):
            canvas.box(x, y, step, 0.6, BLUE if "card" in text else GREY)
            canvas.text(x, y, text)
        for (x0, x1), (text, fill) in zip(pairwise(xs), gaps, strict=True):
            harmful = fill == RED
            canvas.axes.add_patch(
                Rectangle((x0 + step / 2 + 0.1, y - 0.42), x1 - x0 - step - 0.2, 0.84, fc=fill, zorder=0)
            )
            canvas.arrow((x0 + step / 2, y), (x1 - step / 2, y))
            canvas.text((x0 + x1) / 2, y - 0.2, "a crash here", 9, FAINT)
            canvas.text(
                (x0 + x1) / 2, y + 0.21, text, 10, ALARM if harmful else INK, weight="bold" if harmful else None
            )
    return canvas.image(alt)


def draw_crash_window():
    """Both orders in which a flag and a charge can happen."""
    start, card, flag = "the node\nstarts", "the card\nis charged", "the flag\nis saved"
    return _timelines(
        [
            ("Flag after the effect", [start, card, flag], [("is harmless", GREEN), ("repeats the charge", RED)]),
            ("Flag before the effect", [start, flag, card], [("is harmless", GREEN), ("loses the charge", RED)]),
        ],
        "A crash after the charge and before the flag repeats it. With the flag first, a crash loses the charge.",
    )


def draw_ledger_window():
    """The same charge, between the ledger's two writes."""
    steps = ["the intent\nis recorded", "the card\nis charged", "the outcome\nis recorded"]
    return _timelines(
        [("With a ledger", steps, [("leaves a doubt", YELLOW), ("leaves a doubt", YELLOW)])],
        "A crash anywhere between recording the intent and recording the outcome leaves a doubt.",
    )
