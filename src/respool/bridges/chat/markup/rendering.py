"""The walk over Markdown that all platforms share. A `Dialect` says how one of them writes each element.

No platform has all of Markdown, so a heading becomes a bold line, a list becomes lines with bullets, and a
table becomes aligned text or, if that is too wide for a phone, a few lines for each row.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, cast

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len, set_cell_size

from respool.bridges.chat.markup.parsing import blocks_of, is_too_deep, spans_of
from respool.bridges.chat.markup.quoting import language_in, with_plain_line_ends
from respool.text import clean

Style = Literal["strong", "em", "s"]

WORD_JOINER = "\u2060"  # invisible, and no part of a name or of any markup

_MAX_TABLE_WIDTH = 60
_SAFE_LINK = re.compile(r"(https?://[^\W_]|mailto:\w)", re.IGNORECASE)
# Brackets belong to a URL where they pair up. Punctuation at its end belongs to the sentence.
_IN_URL = r"[^\s<>\"`|\\()\[\]\u2018-\u201f\u3001-\u3011\uff01-\uff1f]"
_BARE_URL = re.compile(rf"(https?://[^\W_](?:{_IN_URL}|\({_IN_URL}*+\))*(?<![.,;:!?'*]))")
# Any @ that could start a mention. That in an email address cannot.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?!\s)|@(?=everyone|here|channel|\Z)")
_CELL_BORDER = re.compile(r"(?<!\\)\|")


@dataclass(frozen=True)
class Dialect:
    """A platform's markup. `text`, `code` and `code_block` are given plain text, and the others markup."""

    text: Callable[[str], str]
    code: Callable[[str], str]
    code_block: Callable[[str, str], str]  # the code and its language
    styled: Callable[[Style, str], str]
    link: Callable[[str, str], str]  # the URL and the label, which is empty for a bare URL
    quote: Callable[[str], str]


def render(markdown: str, dialect: Dialect) -> str:
    """`markdown` in a platform's markup. It is never blank, since no platform takes an empty message."""
    markdown = with_plain_line_ends(clean(markdown))
    blocks = blocks_of(markdown)
    walk = _Walk(dialect, markdown.split("\n"))
    rendered = "" if is_too_deep(blocks) else "\n\n".join(walk.blocks(SyntaxTreeNode(blocks)))
    return rendered if rendered.strip() else dialect.text(markdown.strip() or "…")


def without_mentions(text: str) -> str:
    return _MENTION.sub(f"@{WORD_JOINER}", text)


def without_fences(code: str) -> str:
    """For platforms where any three backticks end a code block."""
    return re.sub(r"(?<=``)(?=`)", WORD_JOINER, code)


def between(mark: str, markup: str) -> str:
    """Put a mark on both sides of each line. It only counts where it touches the text."""
    return re.sub(r"\S(?:.*\S)?", lambda words: f"{mark}{words[0]}{mark}", markup)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


_PLAIN = Dialect(
    text=str,
    code=str,
    code_block=lambda code, _: code,
    styled=lambda _, text: text,
    link=lambda url, label: f"{label} ({url})" if label else url,
    quote=str,
)


@dataclass(frozen=True)
class _Walk:
    """Renders the blocks at one place in the tree."""

    dialect: Dialect
    source_lines: list[str]
    depth: int = 0  # of lists
    is_quoted: bool = False

    def blocks(self, parent: SyntaxTreeNode, bullet: str = "") -> Iterator[str]:
        """The markup of each child. `bullet` goes before the first."""
        if bullet and (not parent.children or parent.children[0].type != "paragraph"):
            yield self._line(bullet)
            bullet = ""
        for node in parent.children:
            if markup := self._block(node, bullet):
                yield markup
            bullet = ""

    def _block(self, node: SyntaxTreeNode, bullet: str) -> str:
        match node.type:
            case "paragraph":
                return self._line(bullet + _inline(node.children[0].content, self.dialect))
            case "heading":
                return self._line(_inline(node.children[0].content, self.dialect, is_bold=True))
            case "fence" | "code_block":
                return self._fence(node.content, node.info.strip())
            case "blockquote":
                return "\n".join(replace(self, is_quoted=True).blocks(node))
            case "bullet_list" | "ordered_list":
                return "\n".join(self._items(node))
            case "table":
                return self._table(node)
            case _:
                return self._line("———")

    def _line(self, markup: str) -> str:
        """Only text is quoted and indented, because code must stay as it is and quotes cannot nest."""
        if not markup.strip():
            return ""
        markup = "   " * max(self.depth - 1, 0) + markup
        return self.dialect.quote(markup) if self.is_quoted else markup

    def _fence(self, code: str, info: str) -> str:
        """More than a language behind the fence, such as a file's name, goes above the code."""
        language = language_in(info)
        caption = "" if info == language else self._line(self.dialect.text(info))
        return "\n".join(filter(None, [caption, self._code_block(code, language)]))

    def _code_block(self, code: str, language: str = "") -> str:
        return self.dialect.code_block(code.removesuffix("\n"), language) if code.strip() else ""

    def _items(self, node: SyntaxTreeNode) -> Iterator[str]:
        inside = replace(self, depth=self.depth + 1)
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            yield from inside.blocks(item, f"{number}. " if node.type == "ordered_list" else "• ")

    def _table(self, node: SyntaxTreeNode) -> str:
        row_nodes = (row for section in node.children for row in section.children)
        rows = [[cell.children[0].content for cell in row.children] for row in row_nodes]
        source = self.source_lines[slice(*node.map or (0, 0))]
        if any(len(_CELL_BORDER.split(line.strip(" \t>").strip("|"))) > len(rows[0]) for line in source):
            return self._code_block("\n".join(source))  # the parser has dropped the cells that are too many
        plain = [[_inline(cell, _PLAIN) for cell in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*plain, strict=True)]
        if sum(widths) + 2 * len(widths) <= _MAX_TABLE_WIDTH or len(rows) == 1:
            plain.insert(1, ["-" * width for width in widths])
            lines = ("  ".join(map(set_cell_size, row, widths)).rstrip() for row in plain)
            return self._code_block("\n".join(lines))
        titles = [_inline(cell, self.dialect, is_bold=True) for cell in rows[0]]
        return "\n\n".join(self._record(titles, row) for row in rows[1:])

    def _record(self, titles: list[str], row: list[str]) -> str:
        cells = (_inline(cell, self.dialect) for cell in row)
        lines = (f"{title}: {cell}" if title else cell for title, cell in zip(titles, cells, strict=True))
        return self._line("\n".join(lines))


def _inline(source: str, dialect: Dialect, *, is_bold: bool = False) -> str:
    """Emphasis can nest without end, so this keeps a stack and does not recurse."""
    stack: list[tuple[Token, list[str]]] = [(Token("root", "strong" if is_bold else "", 1), [])]
    open_tags = {"strong": int(is_bold), "em": 0, "s": 0, "a": 0}
    for token in spans_of(source):
        if token.nesting == 0:
            stack[-1][1].append(_leaf(token, dialect, in_link=open_tags["a"] > 0))
            continue
        open_tags[token.tag] += token.nesting
        if token.nesting > 0:
            stack.append((token, []))
            continue
        opening, pieces = stack.pop()
        markup = "".join(pieces)
        stack[-1][1].append(markup if open_tags[token.tag] else _wrapped(opening, markup, dialect))
    root, pieces = stack[0]
    return _wrapped(root, "".join(pieces), dialect)


def _wrapped(opening: Token, markup: str, dialect: Dialect) -> str:
    if opening.tag == "a":
        return _link(str(opening.attrs["href"]), markup, dialect)
    return dialect.styled(cast(Style, opening.tag), markup) if opening.tag and markup.strip() else markup


def _leaf(token: Token, dialect: Dialect, *, in_link: bool) -> str:
    if token.type in ("softbreak", "hardbreak"):
        return " " if in_link else "\n"
    if in_link:
        return dialect.text(token.content)
    if token.type == "code_inline":
        return dialect.code(token.content) if token.content.strip() else token.content
    if token.type == "image":  # loading it would tell its host that, and what, the model has read
        return _link(str(token.attrs["src"]), dialect.text(token.content), dialect)
    pieces = enumerate(_BARE_URL.split(token.content))
    return "".join(dialect.link(piece, "") if index % 2 else dialect.text(piece) for index, piece in pieces)


def _link(url: str, label: str, dialect: Dialect) -> str:
    shown = dialect.text(url)
    has_label = label.strip() not in ("", shown)
    if _SAFE_LINK.match(url):
        return dialect.link(url, label if has_label else "")
    return f"{label} ({shown})" if has_label and url else shown or label
