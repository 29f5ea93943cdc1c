"""Renders Markdown, whole or as it arrives."""

from functools import partial
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement
from rich.syntax import Syntax
from rich.text import Text

from respool.cli.sanitize import visible
from respool.cpu_limit import within

# Without HTML, `Vec<T>` is text and a comment hides nothing.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])

# Lexers and the parser are slow on odd input. After this much processor time, code has no colours and text is plain.
_COLOURING_SECONDS = 0.5
_RENDERING_SECONDS = 3


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(CodeBlock):
    """A code block with no box and no margin, so that it can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield highlighted(str(self.text).rstrip(), self.lexer_name)


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, text: str) -> None:
        # A link shows where it leads, and the terminal is not told to open it.
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(visible(text))


def highlighted(code: str, language: str) -> Text:
    syntax = Syntax("", language, theme="ansi_dark", background_color="default")
    text = within(_COLOURING_SECONDS, partial(syntax.highlight, visible(code))) or Text(visible(code))
    text.rstrip()
    text.no_wrap, text.overflow = False, "fold"
    return text


def rendered(console: Console, markdown: str) -> list[Text]:
    """The lines, with no padding at their ends and no blank ones around them."""
    lines = within(_RENDERING_SECONDS, partial(_formatted, console, markdown))
    return [*map(Text, visible(markdown).strip("\n").split("\n"))] if lines is None else lines


def _formatted(console: Console, markdown: str) -> list[Text]:
    lines = [
        Text.assemble(*((segment.text, segment.style or "") for segment in line))
        for line in console.render_lines(_Markdown(markdown), pad=False)
    ]
    for line in lines:
        line.rstrip()
    filled = [index for index, line in enumerate(lines) if line]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def split_settled(markdown: str) -> tuple[str, str]:
    """The blocks that more text cannot change, and the rest."""
    lines = markdown.split("\n")
    whole_lines = "\n".join(lines[:-1]).replace("\r", " ")  # the parser would count a lone CR as a line
    tokens = within(_RENDERING_SECONDS, partial(_PARSER.parse, whole_lines)) or []
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    cut = starts[-1] if len(starts) > 1 else 0
    return "\n".join(lines[:cut]), "\n".join(lines[cut:])
