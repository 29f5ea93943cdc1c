"""The terminal under the prompt: the keys that come from it, and the text that is printed above the prompt."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prompt_toolkit import Application
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import get_term_environment_variable

# What the Esc key alone is turned into. Ctrl-G means "abort" in line editors too.
ESCAPE = Keys.ControlG
FOCUS_IN, FOCUS_OUT = ("escape", "[", "I"), ("escape", "[", "O")

_STANDARD_ERROR = 2


class Keyboard(Vt100Input):
    """The prompt's input."""

    def read_keys(self) -> list[KeyPress]:
        """All that has come. A line break with more text behind it then shows a paste that is not marked."""
        keys = super().read_keys()
        while more := super().read_keys():
            keys += more
        return keys

    def flush_keys(self) -> list[KeyPress]:
        """Tell the Esc key from the start of Alt-Enter, without the long wait that a chord is given."""
        return [KeyPress(ESCAPE) if press.key == Keys.Escape else press for press in super().flush_keys()]


class Display(Vt100_Output):
    """The prompt's output. It has the terminal report its focus for as long as it marks pastes."""

    _is_repainting = False

    def get_size(self) -> Size:
        """One row is left to the transcript. Erasing from the top row would put the prompt into tmux's scrollback."""
        size = super().get_size()
        return Size(max(size.rows - 1, 1), size.columns)

    def enable_bracketed_paste(self) -> None:
        if not self._is_repainting:
            self.write_raw("\x1b[?2004h\x1b[?1004h")

    def disable_bracketed_paste(self) -> None:
        if not self._is_repainting:
            self.write_raw("\x1b[?2004l\x1b[?1004l")

    def flush(self) -> None:
        if not self._is_repainting:
            super().flush()

    @contextmanager
    def repainting(self) -> Iterator[None]:
        """Write in one piece, against flicker, and leave the modes on: a paste that came just now would be typed."""
        self._is_repainting = True
        try:
            yield
        finally:
            self._is_repainting = False
            self.flush()


class Printed(io.TextIOBase):
    """Stands in for standard output and error, and hands their text to the prompt."""

    encoding = "utf-8"

    def __init__(self, take: Callable[[str], None]) -> None:
        self._take = take

    def write(self, text: str) -> int:
        if not isinstance(text, str):  # this is how click tells a stream of text from one of bytes
            raise TypeError("Only text can be printed.")
        self._take(text)
        return len(text)

    def fileno(self) -> int:
        return _STANDARD_ERROR

    def isatty(self) -> bool:
        return True


def open_display() -> Display:
    # Nothing here needs the cursor's place, and some terminals never tell it.
    display = Display.from_pty(sys.stderr, get_term_environment_variable(), ColorDepth.from_env())
    display.enable_cpr = False
    assert isinstance(display, Display)
    return display


def print_above(app: Application[Any], display: Display, text: str, drawn_at: Size) -> None:
    """Replace the prompt, which was drawn at that size, with `text`, and draw it again below."""
    with display.repainting():
        display.cursor_up(_rows_gained(app, drawn_at.columns, display.get_size().columns))
        app.renderer.erase()
        display.write_raw(text)
        app.renderer.render(app, app.layout)


def _rows_gained(app: Application[Any], old_width: int, width: int) -> int:
    """A terminal that gets narrower wraps what it shows, which moves the cursor further from the prompt's top."""
    screen = app.renderer.last_rendered_screen
    if screen is None or width >= old_width:
        return 0
    cursor = screen.get_cursor_position(app.layout.current_window)
    rows = (screen.data_buffer[y] for y in range(cursor.y))
    ends = (max((x for x, cell in row.items() if cell.char != " "), default=0) for row in rows)
    return sum(end // width for end in ends) + cursor.x // width
