"""Splits Markdown into parts that each fit in a message, and are each valid on their own.

A cut depends only on the text up to the first character that does not fit, so it stays where it is as the text grows.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from markdown_it.token import Token

from respool.bridges.chat.markup.parsing import blocks_of
from respool.bridges.chat.markup.quoting import language_in, with_plain_line_ends

Fits = Callable[[str], bool]

_BLANK_LINES = re.compile(r"\A\s*\n")


@dataclass(frozen=True)
class _Cut:
    at: int
    closing: str = ""  # ends the part before it
    reopening: str = ""  # starts the part behind it
    is_in_list: bool = False


@dataclass(frozen=True)
class _Block:
    """A code block or a table, which is cut only if it is too long for a message of its own."""

    start: int
    body: int  # behind the opening fence, or the table's head
    end: int
    closing: str
    reopening: str
    margin: str  # what each line starts with, in a list or a quote


def split(markdown: str, fits: Fits) -> list[str]:
    """The parts in order, none of them blank. A code block that is cut is reopened, and a table's head repeated."""
    parts = []
    rest = with_plain_line_ends(markdown).rstrip()
    while rest := _BLANK_LINES.sub("", rest):
        room = _room(rest, fits)
        if room == len(rest):
            parts.append(rest)
            break
        part, rest = _first_part(rest, room, fits)
        if part:
            parts.append(part)
    return parts


def _room(text: str, fits: Fits) -> int:
    """How much of `text` fits. The lengths that are tried do not depend on its own, which may still grow."""

    def is_too_long(length: int) -> bool:
        return length > len(text) or not fits(text[:length])

    if len(text) < 256 and fits(text):
        return len(text)
    high = 256
    while high < len(text) and not is_too_long(high):
        high *= 2
    if high >= len(text) and fits(text):
        return len(text)
    return bisect_left(range(1, high), True, key=is_too_long)


def _first_part(text: str, room: int, fits: Fits) -> tuple[str, str]:
    """The first part and the rest. A closing fence takes room too, so it may need a few tries."""
    while room > 1:
        cut = _best_cut(text[: room + 1])
        head = text[: cut.at]
        part = head.removesuffix("\n") + cut.closing if cut.closing else head.rstrip()
        if fits(part):
            rest = cut.reopening + text[cut.at :]
            return part, _dedented(rest) if cut.is_in_list else rest
        room = min(room, cut.at) - max(len(cut.closing), room // 16, 2)
    return text[0].strip(), text[1:]


def _best_cut(window: str) -> _Cut:
    """Where to cut a text of which all but the last character fits."""
    tokens = blocks_of(window.removesuffix("\n") + "\n")
    line_starts = [0, *(newline.end() for newline in re.finditer("\n", window))]
    blocks = _blocks_in(window, tokens, line_starts)
    last = blocks[-1] if blocks and blocks[-1].end > len(window) else None
    if last and last.start == 0:
        cut = _cut_inside(last, window)
    else:
        cut = _Cut(_cut_between(blocks, window[: last.start] if last else window, line_starts))
    line = bisect_left(line_starts, cut.at)
    outermost = [token for token in tokens if token.level == 0 and token.map and token.map[0] < line]
    is_in_list = bool(outermost) and outermost[-1].tag in ("ul", "ol") and cut.at in line_starts
    return _Cut(cut.at, cut.closing, cut.reopening, is_in_list)


def _cut_between(blocks: list[_Block], window: str, line_starts: list[int]) -> int:
    """The last end of a paragraph, else of a line, else of a word, unless it leaves the message half empty."""
    half = len(window) // 2
    lines = [
        at
        for at in line_starts
        if half < at <= len(window) and not any(block.start < at < block.end for block in blocks)
    ]
    paragraphs = [at for at in lines if window.endswith("\n\n", 0, at)]
    if lines:
        return (paragraphs or lines)[-1]
    return window.rfind(" ", half) + 1 or len(window[:-1].removesuffix("\\")) or 1


def _cut_inside(block: _Block, window: str) -> _Cut:
    line_start = window.rfind("\n") + 1
    if line_start > max(block.body, len(block.reopening)):
        return _Cut(line_start, block.closing, block.reopening)
    at = len(window) - 1
    reopening = block.reopening + block.margin
    if block.closing and at > max(block.body, 2 * len(reopening)):
        return _Cut(at, block.closing, reopening)
    return _Cut(_cut_between([], window, [line_start]))  # not even its start fits, or one row of a table


def _blocks_in(window: str, tokens: list[Token], line_starts: list[int]) -> list[_Block]:
    """One that may go on behind the window ends behind it."""

    def offset(line: int) -> int:
        return line_starts[line] if line < len(line_starts) else len(window) + 1

    blocks = []
    for token in tokens:
        if token.type not in ("fence", "table_open") or not token.map:
            continue
        first, behind = token.map
        start, end = offset(first), offset(behind)
        is_closed = token.type == "fence" and token.content.count("\n") + 2 == behind - first
        if not is_closed and not window[end:].strip(" >"):
            end = len(window) + 1
        if token.type == "fence":
            lead = window[start : window.index(token.markup, start)]
            margin = re.sub(r"[^>\s]", " ", lead)
            reopening = f"{margin}{token.markup}{language_in(token.info)}\n"
            blocks.append(
                _Block(start, offset(first + 1), end, f"\n{margin}{token.markup}", reopening, margin)
            )
        else:
            body = offset(first + 2)
            blocks.append(_Block(start, body, end, "", window[start:body], ""))
    return blocks


def _dedented(text: str) -> str:
    """Move the rest of a list's item to the left. Without the item's start, its indentation would make it code."""
    lines = text.split("\n")
    indent = len(text)
    for number, line in enumerate(lines):
        if line.strip():
            indent = min(indent, len(line) - len(line.lstrip(" ")))
        if not indent:
            break
        lines[number] = line[indent:]
    return "\n".join(lines)
