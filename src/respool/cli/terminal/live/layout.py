"""What stays at the bottom of the terminal: the run's moving part, a question, the message and the status line."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from prompt_toolkit.application import get_app
from prompt_toolkit.data_structures import Point
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, StyleAndTextTuples
from prompt_toolkit.layout import (
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.processors import BeforeInput, TabsProcessor
from prompt_toolkit.styles import Style

from respool.cli.sanitize import visible
from respool.cli.terminal.conversation import is_shell_command
from respool.cli.terminal.live.fields import Fields
from respool.cli.terminal.transcript import PROMPT

_MESSAGE_ROWS = 10
_LIST_ROWS = 8

# Without backgrounds, it suits light and dark terminals alike.
STYLE = Style.from_dict(
    {
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:default reverse",
        "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
        "completion-menu.meta.completion.current": "bg:default fg:default",
        "scrollbar.background": "bg:default",
        "hint": "ansibrightblack",
    }
)


@dataclass(frozen=True, slots=True)
class Frame:
    """What the chat has rendered for the prompt to show, with colours as escape codes."""

    above: str = ""
    status: str = ""
    is_running: bool = False
    has_queue: bool = False


def build_layout(fields: Fields, frame: Callable[[], Frame]) -> Layout:
    def question() -> StyleAndTextTuples:
        style = "bold" if fields.is_answering else "class:hint"
        return [(style, _broken_at_words(visible(fields.question.text if fields.question else "")))]

    def margin(line: int, wraps: int) -> StyleAndTextTuples:
        style = "class:hint" if fields.is_answering else "bold ansicyan"
        return [(style, " " * len(PROMPT) if line or wraps else PROMPT)]

    message = _field(
        BufferControl(fields.message, input_processors=[TabsProcessor(char1=" ", char2=" ")]), margin
    )
    answer = _field(BufferControl(fields.answer, input_processors=[BeforeInput(question)]))
    choices = _lines(lambda: _choices(fields), lambda: fields.choice, _LIST_ROWS)
    hint = _lines(lambda: [("ansiyellow", _hint(fields))])
    rows = [
        _lines(lambda: ANSI(frame().above), lambda: frame().above.count("\n")),
        ConditionalContainer(answer, Condition(lambda: fields.question is not None)),
        ConditionalContainer(choices, Condition(lambda: bool(fields.matching_choices()))),
        ConditionalContainer(hint, Condition(lambda: bool(_hint(fields)))),
        message,
        CompletionsMenu(max_height=_LIST_ROWS),
        _lines(lambda: ANSI(frame().status)),
    ]
    return Layout(HSplit(rows, align=VerticalAlign.TOP), focused_element=message)


def _field(control: BufferControl, margin: Callable[[int, int], AnyFormattedText] | None = None) -> Window:
    height = Dimension(min=1, max=_MESSAGE_ROWS)
    return Window(control, height=height, wrap_lines=True, dont_extend_height=True, get_line_prefix=margin)


def _lines(
    text: Callable[[], AnyFormattedText], in_view: Callable[[], int] = lambda: 0, most: int | None = None
) -> Window:
    """Lines that are cut at the right edge. Where there is no room for all, the one `in_view` is shown."""
    control = FormattedTextControl(text, get_cursor_position=lambda: Point(0, in_view()))
    return Window(control, height=Dimension(min=1, max=most), dont_extend_height=True)


def _broken_at_words(question: str) -> str:
    """A field wraps at its edge, so each row is filled up to there."""
    width = get_app().output.get_size().columns
    *full, last = textwrap.wrap(question, width) or [""]
    return "".join(row.ljust(width) for row in full) + f"{last} "


def _choices(fields: Fields) -> AnyFormattedText:
    rows = [
        ("bold ansicyan", f"> {label}") if row == fields.choice else ("", f"  {label}")
        for row, (_, label) in enumerate(fields.matching_choices())
    ]
    return [(style, ("\n" if row else "") + visible(text)) for row, (style, text) in enumerate(rows)]


def _hint(fields: Fields) -> str:
    if fields.is_answering:
        return ""
    if fields.question is None:
        return "Enter runs this in the shell." if is_shell_command(fields.message.text.lstrip()) else ""
    return "Tab answers. Keys go to your message." if fields.message.text else "Tab answers."
