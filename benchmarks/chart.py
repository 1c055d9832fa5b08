"""The README's chart, as SVG: for each contest, a bar for corrie and one for its peer."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from benchmarks.measuring import Figures
from benchmarks.report import Contest

_LABEL_WIDTH, _BAR_WIDTH, _WIDTH, _ROW_HEIGHT, _TOP = 250, 340, 800, 50, 48
_COLOURS = ("#0b7a75", "#b8bec6")


def draw(title: str, rows: Sequence[Contest], figures: Figures) -> str:
    rows = [row for row in rows if row.ours in figures and row.theirs in figures]
    height = _TOP + _ROW_HEIGHT * len(rows) + 4
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="16" y="28" font-size="15" font-weight="bold">{escape(title)}</text>',
    ]
    for index, row in enumerate(rows):
        top = _TOP + index * _ROW_HEIGHT
        parts.append(f'<text x="16" y="{top + 22}">{escape(row.work.replace("`", ""))}</text>')
        bars = {"corrie": figures[row.ours], row.peer: figures[row.theirs]}
        for side, (name, cost) in enumerate(bars.items()):
            width, y = max(1, round(_BAR_WIDTH * cost / max(bars.values()))), top + 19 * side
            parts.append(
                f'<rect x="{_LABEL_WIDTH}" y="{y}" width="{width}" height="16" '
                f'fill="{_COLOURS[side]}"/><text x="{_LABEL_WIDTH + width + 6}" y="{y + 13}">'
                f"{escape(row.show(cost))}, {escape(name)}</text>"
            )
    return "\n".join([*parts, "</svg>\n"])
