"""Lines on a logarithmic scale, as an SVG file."""

import math
from collections.abc import Iterator
from html import escape

_WIDTH, _HEIGHT = 720, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 590, 50, 295
_COLOURS = ("#0b7a55", "#b4462b", "#6a4fb3", "#666666")

# For each name, its points from left to right.
Lines = dict[str, list[tuple[int, float]]]


def chart(title: str, across: str, lines: Lines) -> str:
    values = [value for points in lines.values() for _, value in points]
    decades = range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)
    last = max(points[-1][0] for points in lines.values())

    def x(number: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * number / last, 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (math.log10(value) - decades[0]) / (len(decades) - 1), 1)

    def shapes() -> Iterator[str]:
        yield f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="white"/>'
        yield _text(_LEFT, 26, title, 'font-weight="bold"')
        for value in (10**power for power in decades):
            yield f'<path d="M{_LEFT} {y(value)}H{_RIGHT}" stroke="#dddddd"/>'
            yield _text(_LEFT - 8, y(value) + 4, f"{value:g}", 'text-anchor="end"')
        for number in (last * quarter // 4 for quarter in range(5)):
            yield _text(x(number), _BOTTOM + 18, str(number), 'text-anchor="middle"')
        yield _text(x(last / 2), _BOTTOM + 36, across, 'text-anchor="middle"')
        for (name, points), colour in zip(lines.items(), _COLOURS, strict=False):
            path = " ".join(f"{x(number)},{y(value)}" for number, value in points)
            yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2.5"/>'
            yield _text(_RIGHT + 8, y(points[-1][1]) + 4, name, f'fill="{colour}"')

    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"'
    return "\n".join([f'<svg {frame} font-family="sans-serif" font-size="13">', *shapes(), "</svg>\n"])


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'
