"""A bar chart as SVG, readable on a light or a dark page."""

from html import escape

LABELS, BARS, ROW = 200, 420, 28


def bars(title: str, values: dict[str, float]) -> str:
    width, height = LABELS + BARS + 70, ROW * (len(values) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" '
        f'font-size="13" fill="#1b2129" role="img"><title>{escape(title)}</title>',
        f'<rect width="100%" height="100%" fill="#fff"/><text x="12" y="24" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (name, value) in enumerate(values.items()):
        top, length = ROW * (row + 1.5), BARS * value / max(values.values())
        colour = "#1662b8" if name.startswith("toolgate") else "#9aa4b0"
        parts.append(
            f'<text x="{LABELS - 8}" y="{top + 14}" text-anchor="end">{escape(name)}</text>'
            f'<rect x="{LABELS}" y="{top}" width="{length:.1f}" height="18" fill="{colour}"/>'
            f'<text x="{LABELS + length + 6:.1f}" y="{top + 14}">{value:,.0f}</text>'
        )
    return "\n".join([*parts, "</svg>\n"])
