"""The cost of a call, as a picture."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from .measures import Calls

COLOURS = {"floor": "#c5ccd3", "guardednodes": "#1a6fb5"}


def draw(found: Calls, path: Path) -> None:
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    for row, (axes, title) in enumerate(
        zip(figure.subplots(2, len(found), sharey=True), ["first call", "replay"], strict=True)
    ):
        for axis, (label, arms) in zip(axes, found.items(), strict=True):
            names = [name for name in reversed(arms) if " with " not in name]
            low, median, high = ([arms[name][row][n] * 1e6 for name in names] for n in range(3))
            spread = [
                [m - x for m, x in zip(median, low, strict=True)],
                [x - m for m, x in zip(median, high, strict=True)],
            ]
            bars = axis.barh(names, median, xerr=spread, color=[COLOURS.get(name, "#8795a1") for name in names])
            axis.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=9)
            axis.set(title=f"{label}: {title}, µs", xticks=[], xlim=(0, max(high) * 1.25))
            axis.title.set_fontsize(10)
            axis.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)
