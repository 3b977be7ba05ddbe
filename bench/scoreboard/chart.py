"""Draws speed-ups as an SVG file: a row for each family, with a dot for each case and a bar at their geometric mean."""

import math
import statistics
from collections.abc import Mapping, Sequence
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 90, 60, 34, 22
LOWEST, HIGHEST = -2, 6  # powers of two


def across(speedup: float) -> float:
    power = min(max(math.log2(speedup), LOWEST), HIGHEST)
    return round(LEFT + (power - LOWEST) / (HIGHEST - LOWEST) * (WIDTH - LEFT - RIGHT), 1)


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(title: str, families: Mapping[str, Sequence[float]]) -> str:
    bottom = TOP + ROW * len(families)
    parts = ['<rect width="100%" height="100%" fill="white"/>', text(WIDTH / 2, 20, "middle", title)]
    for tick in (2.0**power for power in range(LOWEST, HIGHEST + 1)):
        parts.append(f'<path d="M{across(tick)} {TOP}V{bottom}" stroke="{"#555" if tick == 1 else "#ddd"}"/>')
        parts.append(text(across(tick), bottom + 16, "middle", f"{tick:g}x"))
    for row, (family, speedups) in enumerate(families.items()):
        y, mean = TOP + ROW * (row + 0.5), statistics.geometric_mean(speedups)
        dots = (f'<circle cx="{across(s)}" cy="{y}" r="4" fill="{"#c60" if s < 1 else "#27b"}"/>' for s in speedups)
        parts += [
            text(LEFT - 10, y + 4, "end", family),
            f'<g opacity="0.55">{"".join(dots)}</g>',
            f'<path d="M{across(mean)} {y - 8}v16" stroke="black" stroke-width="2"/>',
            text(WIDTH - 8, y + 4, "end", f"{mean:.2f}x"),
        ]
    frame = f'width="{WIDTH}" height="{bottom + 26}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
