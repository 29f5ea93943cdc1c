"""`respool` in a pseudo-terminal, as a person would use it.

A test never sees a half-drawn prompt. But the prompt and the text above it change apart, so one being there
says nothing of the other: wait for a state with `until` or `settles_on`, and do not assert it.
"""

import os
import re
import select
import subprocess
import sys
import termios
import time

import pyte

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
# Makes the terminal the command's own, so that Ctrl-C becomes a signal.
_LOG_IN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
# The line editor asks for bracketed paste once it reads keys.
_EDITOR_ON, _EDITOR_OFF = b"\x1b[?2004h", b"\x1b[?2004l"
# Only the prompt that stays asks for reports of the focus.
_STAYING_PROMPT_ON, _STAYING_PROMPT_OFF = b"\x1b[?1004h", b"\x1b[?1004l"
# It hides the cursor while it draws, and showing it is the last thing in each frame.
_FRAME_END = b"\x1b[?25h"
_BELL = b"\a"
# With RESPOOL_TEST_PIECES=7, a test meets every frame, and a race with the output is all but certain.
_PIECE_BYTES = int(os.environ.get("RESPOOL_TEST_PIECES", 65536))
_PATIENCE_SECONDS = 60
_PROMPT = "❯"  # noqa: RUF001
CTRL_C, CTRL_D, CTRL_S, ESC, UP, DOWN, SHIFT_TAB = (
    "\x03",
    "\x04",
    "\x13",
    "\x1b",
    "\x1b[A",
    "\x1b[B",
    "\x1b[Z",
)
PASTE_START, PASTE_END, FOCUS_IN, FOCUS_OUT = "\x1b[200~", "\x1b[201~", "\x1b[I", "\x1b[O"


class Terminal:
    def __init__(self, arguments, folder, environment, size=(40, 120), term="xterm-256color"):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, size)
        self.screen = pyte.HistoryScreen(size[1], size[0], history=10_000)
        self._emulator = pyte.ByteStream(self.screen)
        command = [sys.executable, "-c", _LOG_IN, sys.executable, "-m", "respool", *arguments]
        environment = environment | {"TERM": term, "PYTHONUTF8": "1"}
        self._process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=slave, stdout=slave, stderr=slave
        )
        os.close(slave)
        self.raw = self._received = b""
        self._seen = self._answered = self._emulated = 0
        self._rows = [""]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        os.close(self._master)

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw.decode(errors="replace"))

    @property
    def rows(self):
        """What a person sees: the scrollback, and then the screen down to its last row with text."""
        if self._emulated < len(self.raw):
            self._emulator.feed(self.raw[self._emulated :])
            self._emulated = len(self.raw)
            lines = [*self.screen.history.top, *(self.screen.buffer[y] for y in range(self.screen.lines))]
            rows = ("".join(line[x].data for x in range(self.screen.columns)).rstrip() for line in lines)
            self._rows = "\n".join(rows).rstrip().split("\n")
        return self._rows

    @property
    def shown(self):
        return "\n".join(self.rows)

    @property
    def message(self):
        """What stands at the chat's prompt, between its mark and the status line."""
        return "\n".join(row[2:] for row in f"{_PROMPT}{self.shown.rpartition(_PROMPT)[2]}".split("\n")[:-1])

    def see(self, text):
        self.until(lambda: text in self.shown, text)

    def until(self, is_there, what="a change on the screen"):
        self._read_until(is_there, what)

    def settles_on(self, check):
        """Waits until all of the assertions in `check` hold at once."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return check()
            except AssertionError:
                if time.monotonic() > deadline:
                    raise
            self._read(0.05)

    def until_idle(self):
        """Waits until the chat has dealt with the end of the last run."""
        self.until(lambda: "/help" in self.rows[-1], "the status line of a chat at rest")

    def expect(self, text):
        """Waits for `text` to be printed, behind what was expected last.

        Use `see` for what the prompt shows: of that, only the cells that changed are written.
        """
        self._read_until(lambda: text in self.text[self._seen :], text)
        self._seen = self.text.index(text, self._seen) + len(text)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def paste(self, text):
        self.press(PASTE_START + text + PASTE_END)

    def say(self, keys, end="\r"):
        """Types at the chat's prompt."""
        self.until(lambda: _STAYING_PROMPT_ON in self.raw and not self.is_asking(), "the prompt")
        self._enter(keys, end)

    def is_asking(self):
        """Whether the cursor is in a question, which stands above the message."""
        rows = self.rows
        return any(row.startswith(_PROMPT) for row in rows[self._cursor_row() + 1 :])

    def _cursor_row(self):
        return len(self.screen.history.top) + self.screen.cursor.y

    def _enter(self, keys, end):
        def is_typed():
            return (
                "".join(self.rows[: self._cursor_row() + 1]).replace(" ", "").endswith(keys.replace(" ", ""))
            )

        self.press(keys)
        if keys.isprintable():  # or the next keys might be read along with these, like a paste
            self.until(is_typed, keys)
        if end:
            self.press(end)
            self.until(lambda: not (keys and is_typed()) or self._process.poll() is not None, "Enter")

    def answer(self, keys, end="\r"):
        """Types at the next question, once that takes keys."""
        self.until(lambda: _FRAME_END in self.raw.partition(_EDITOR_ON)[2], "a prompt")
        if _STAYING_PROMPT_ON in self.raw:
            self.until(self.is_asking, "a question")
            self._enter(keys, end)
            return
        self._read_until(
            lambda: self.raw.rfind(_EDITOR_ON) > max(self._answered, self.raw.rfind(_EDITOR_OFF)), "a prompt"
        )
        self._answered = len(self.raw)
        self.press(keys + end)

    def terminate(self):
        self._process.terminate()

    def exit_status(self):
        self._read_until(lambda: self._process.poll() is not None, "the end")
        while self._read(0):
            pass
        return self._process.returncode

    def _read_until(self, is_there, what):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_there():
            assert time.monotonic() < deadline, f"waited in vain for {what}:\n{self.shown[-2500:]}"
            self._read(0.05)

    def _read(self, seconds):
        """Takes the next piece of output. False if none came in that time."""
        if not select.select([self._master], [], [], seconds)[0]:
            return False
        try:
            piece = os.read(self._master, _PIECE_BYTES)
        except OSError:  # the command has ended
            time.sleep(seconds)
            return False
        self._received += piece
        self.raw = _whole_frames(self._received)
        return bool(piece)


def _whole_frames(output):
    """The output without the frame that the staying prompt is still drawing."""
    shown_at = output.rfind(_STAYING_PROMPT_ON)
    if shown_at <= output.rfind(_STAYING_PROMPT_OFF):
        return output
    # The bell rings between frames, and none need follow it.
    ends = [output.rfind(mark) + len(mark) for mark in (_FRAME_END, _BELL) if mark in output]
    return output[: max([shown_at, *ends])]
