"""Reading what the user types. Without a terminal, lines are read as they come."""

import os
import select
import sys
import termios
import tty
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from respool.cli.output import err

if TYPE_CHECKING:
    from respool.cli.terminal.editor import Editor

_LOCAL_MODES = 3
_QUIET_SECONDS = 0.5


def ask(question: str) -> str:
    """Read one answer, ignoring what was typed before the question. Raises EOFError or KeyboardInterrupt."""
    if sys.stdin.isatty():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    if not _has_editor():
        return _read_line(question).strip()
    from respool.cli.terminal.editor import read_answer

    return read_answer(question).strip()


def wait_for_quiet() -> None:
    """Discard keys until the typing pauses. A held key or the rest of a line must not answer what comes next."""
    if not can_ask():
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)  # else only whole lines would be seen
    try:
        while select.select([sys.stdin], [], [], _QUIET_SECONDS)[0]:
            if not os.read(sys.stdin.fileno(), 4096):
                break
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def pick(question: str, count: int) -> int | None:
    """The index of one of `count` choices that were listed from 1. None for an empty answer."""
    while answer := ask(question):
        if answer in map(str, range(1, count + 1)):
            return int(answer) - 1
    return None


class ChatPrompt:
    """The chat's prompt. `commands` are offered, with their descriptions, after a slash."""

    def __init__(self, prompt: str, commands: Mapping[str, str], history: list[str]) -> None:
        self._prompt = prompt
        self._editor: Editor | None = None
        if _has_editor():
            from respool.cli.terminal import editor

            self._editor = editor.Editor(prompt, commands, history)

    def read(self, draft: str) -> str:
        return self._editor.read(draft) if self._editor else _read_line(self._prompt)


@contextmanager
def unechoed() -> Iterator[None]:
    """Turn echo off. What is typed meanwhile waits for the next prompt, and does not garble the screen."""
    if not (sys.stdin.isatty() and err.is_terminal and _is_in_foreground()):
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    quiet = [*before]
    quiet[_LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def can_ask() -> bool:
    return sys.stdin.isatty() and _is_in_foreground()


def _is_in_foreground() -> bool:
    """A background job that touches its terminal is suspended."""
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # not the controlling terminal, so there is no job control
        return True


def _has_editor() -> bool:
    return sys.stdin.isatty() and err.is_terminal and not err.is_dumb_terminal


def _read_line(prompt: str) -> str:
    err.print(prompt, end="", soft_wrap=True)
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.rstrip("\r\n")
