"""Parses Markdown at a bounded cost. What would be slow to parse, or would lose text, is left as it is written.

The bounds are counts and not times, so that a text is split at the same places after a restart.
"""

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Short rows are padded, so a table can have far more cells than characters.
_MAX_CELLS = 2000
# The parser searches for the end of a link from each bracket.
_MAX_BRACKETS = 100
# It drops blocks that are nested deeper than this.
_MAX_DEPTH = 20


def _parser() -> MarkdownIt:
    # A reference's definition would vanish, and may be in another message than its use.
    return MarkdownIt("commonmark", {"html": False, "maxNesting": _MAX_DEPTH}).disable("reference")


_BLOCKS = _parser().disable("inline").enable("table")
_BLOCKS_WITHOUT_TABLES = _parser().disable("inline")
_INLINE = _parser().enable("strikethrough")
_INLINE_WITHOUT_LINKS = _parser().enable("strikethrough").disable(["link", "image"])

# The library fills its tables on first use, and a second thread could find them half full.
for _each in (_BLOCKS, _BLOCKS_WITHOUT_TABLES, _INLINE, _INLINE_WITHOUT_LINKS):
    _each.parse("*a* <http://a/%20>")


def blocks_of(markdown: str) -> list[Token]:
    """The tokens of the blocks. Those of type `inline` are left for `spans_of`."""
    lines = markdown.split("\n")
    cells = len(lines) * max(line.count("|") for line in lines)
    return (_BLOCKS if cells <= _MAX_CELLS else _BLOCKS_WITHOUT_TABLES).parse(markdown)


def is_too_deep(blocks: list[Token]) -> bool:
    return any(token.nesting > 0 and token.level >= _MAX_DEPTH - 1 for token in blocks)


def spans_of(inline: str) -> list[Token]:
    parser = _INLINE if inline.count("[") <= _MAX_BRACKETS else _INLINE_WITHOUT_LINKS
    return parser.parseInline(inline)[0].children or []
