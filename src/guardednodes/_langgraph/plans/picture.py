"""A plan as a picture, drawn with no network."""

from __future__ import annotations

import html
import importlib
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from .describe import NO_RETURN, Row, steps_before_commit
from .ordering import layers

Point = tuple[float, float]
INK, FAINT, ALARM = "#1f2933", "#52606d", "#b42318"
FILLS = {
    "pure": "#f0f4f8",
    "idempotent": "#d9f2e0",
    "isolated": "#d6e8fb",
    "reversible": "#fdf0c8",
    "irreversible": "#fbd9d5",
}
HEIGHT, GAP, MARGIN = 48, 34, 20


@dataclass
class Drawing:
    width: int
    height: int
    lines: list[tuple[list[Point], str]] = field(default_factory=list)
    boxes: list[tuple[float, float, float, float, str]] = field(default_factory=list)
    texts: list[tuple[Point, str, int, str]] = field(default_factory=list)

    def arrow(self, *points: Point) -> None:
        (x0, y0), (x1, y1) = points[-2:]
        angle = math.atan2(y1 - y0, x1 - x0)
        left, right = [(x1 - 8 * math.cos(angle + t), y1 - 8 * math.sin(angle + t)) for t in (-0.45, 0.45)]
        self.lines += [(list(points), FAINT), ([left, (x1, y1), right], FAINT)]


def draw(rows: Sequence[Row], mirrored: bool) -> Drawing:
    """One round of steps to a line, top to bottom."""
    rounds = layers({row.name: row.needs for row in rows})
    captions = {row.name: _captions(row, mirrored) for row in rows}
    box = 24 + 7.5 * max((len(text) for pair in captions.values() for text in pair), default=20)
    width = 4 * MARGIN + max(map(len, rounds), default=1) * (box + GAP) - GAP
    before = {row.name for row in rows[: steps_before_commit(rows)]}
    commit = len(rounds) if mirrored else sum(names[0] in before for names in rounds)
    drawing = Drawing(int(width), 2 * MARGIN + len(rounds) * (HEIGHT + GAP) - mirrored * GAP + 10)
    spot: dict[str, Point] = {}
    for depth, names in enumerate(rounds):
        for index, name in enumerate(names):
            x = width / 2 + (index - (len(names) - 1) / 2) * (box + GAP)
            spot[name] = (x, MARGIN + depth * (HEIGHT + GAP) + (GAP if depth >= commit else 0))
    for row in rows:
        x, y = spot[row.name]
        drawing.boxes.append((x - box / 2, y, box, HEIGHT, FILLS[row.step_class]))
        title, detail = captions[row.name]
        drawing.texts += [((x, y + 16), title, 14, INK), ((x, y + 34), detail, 12, FAINT)]
        for x0, y0 in (spot[need] for need in row.needs):
            if y - y0 <= HEIGHT + 2 * GAP:
                drawing.arrow((x0, y0 + HEIGHT), (x + (x0 - x) / width * box * 0.8, y))
            else:  # around the rounds in between
                below, above = y0 + HEIGHT + 10, y - 16
                drawing.arrow((x0, y0 + HEIGHT), (MARGIN, below), (MARGIN, above), (x - box / 4, y))
    if not mirrored:
        y = MARGIN + commit * (HEIGHT + GAP)
        drawing.lines.append(([(6, y), (width - 6, y)], ALARM))
        drawing.texts.append(((66, y - 10), NO_RETURN, 12, ALARM))
    return drawing


def _captions(row: Row, mirrored: bool) -> tuple[str, str]:
    undoable = row.step_class in ("reversible", "isolated")
    if mirrored and undoable:
        return row.undo, f"undoes {row.name}"
    return row.name, f"{row.step_class}, {'undo: ' if undoable else ''}{row.undo}"


def to_svg(drawing: Drawing) -> str:
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for points, colour in drawing.lines:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
    for x, y, width, height, fill in drawing.boxes:
        parts.append(f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="8" fill="{fill}" stroke="{INK}"/>')
    for (x, y), text, size, colour in drawing.texts:
        parts.append(
            f'<text x="{x}" y="{y + size / 3:.1f}" font-size="{size}" fill="{colour}">{html.escape(text)}</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{drawing.width}" height="{drawing.height}" '
        f'font-family="sans-serif" text-anchor="middle">{"".join(parts)}</svg>'
    )


def to_png(drawing: Drawing) -> bytes | None:
    try:
        images, pens, fonts = (importlib.import_module(f"PIL.Image{part}") for part in ("", "Draw", "Font"))
    except ImportError:
        return None
    zoom = 3  # drawn large and then reduced, which smooths the lines
    image = images.new("RGB", (drawing.width * zoom, drawing.height * zoom), "white")
    pen = pens.Draw(image)
    for points, colour in drawing.lines:
        pen.line([(x * zoom, y * zoom) for x, y in points], colour, 4)
    for x, y, width, height, fill in drawing.boxes:
        pen.rounded_rectangle([n * zoom for n in (x, y, x + width, y + height)], 8 * zoom, fill, INK, zoom)
    for (x, y), text, size, colour in drawing.texts:
        pen.text((x * zoom, y * zoom), text, colour, fonts.load_default(size * zoom), "mm")
    data = io.BytesIO()
    image.reduce(2).save(data, "PNG")
    return data.getvalue()
