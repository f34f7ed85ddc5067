"""Draws panels of horizontal bars as SVG. The first bar of each is ours."""

from collections.abc import Mapping
from html import escape

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW, MARGIN = 2, 420, 140, 220, 22, 16
OURS, THEIRS, INK = "#b4551f", "#9aa3ab", "#1f2328"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def panel(x: int, y: int, title: str, bars: Mapping[str, float]) -> list[str]:
    parts = [text(x, y, title, ' font-weight="bold"')]
    for index, (name, value) in enumerate(bars.items()):
        line, length = y + (index + 1) * ROW, BAR_WIDTH * value / max(bars.values())
        colour = THEIRS if index else OURS
        parts += [
            text(x, line, name),
            f'<rect x="{x + LABEL_WIDTH}" y="{line - 12}" width="{length:.0f}" height="15" fill="{colour}"/>',
            text(x + LABEL_WIDTH + length + 6, line, f"{value:.0f}" if value >= 100 else f"{value:.1f}"),
        ]
    return parts


def draw(caption: str, panels: Mapping[str, Mapping[str, float]]) -> str:
    step = (max(map(len, panels.values())) + 2) * ROW
    width, height = COLUMNS * PANEL_WIDTH + MARGIN, -(-len(panels) // COLUMNS) * step + 2 * ROW
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        f"<title>{escape(caption)}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(MARGIN, height - MARGIN, caption),
    ]
    for index, (title, bars) in enumerate(panels.items()):
        parts += panel(MARGIN + index % COLUMNS * PANEL_WIDTH, 2 * MARGIN + index // COLUMNS * step, title, bars)
    return "\n".join([*parts, "</svg>\n"])
