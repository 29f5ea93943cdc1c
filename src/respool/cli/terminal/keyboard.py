"""Reading what the user types. Without a terminal, lines are read as they come."""

import os
import select
import sys
import termios
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rich.text import Text

from respool.cli.output import err, out

if TYPE_CHECKING:
    from respool.cli.terminal.editor import Editor

_LOCAL_MODES = 3
_QUIET_SECONDS = 0.5


class Asker(Protocol):
    """A prompt that has the keyboard, and through which every question must therefore go."""

    def ask(self, text: str) -> str: ...

    def choose(self, text: str, choices: Sequence[str]) -> int: ...

    def expect_typing(self) -> None:
        """The next question comes unbidden, perhaps in the middle of a message."""


_asker: ContextVar[Asker | None] = ContextVar("asker", default=None)


@contextmanager
def asking_at(asker: Asker) -> Iterator[None]:
    token = _asker.set(asker)
    try:
        yield
    finally:
        _asker.reset(token)


def ask(question: str) -> str:
    """Read one answer, ignoring what was typed before the question. Raises EOFError or KeyboardInterrupt."""
    if asker := _asker.get():
        return asker.ask(question).strip()
    if sys.stdin.isatty():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    if not _has_editor():
        return _read_line(question).strip()
    from respool.cli.terminal.editor import read_answer

    return read_answer(question).strip()


def wait_for_quiet() -> None:
    """Discard keys until the typing pauses. A held key or the rest of a line must not answer what comes next."""
    if asker := _asker.get():
        asker.expect_typing()
        return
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


def choose(question: str, choices: Sequence[str]) -> int | None:
    """The index of the choice that the user picks from a list, if any."""
    if asker := _asker.get():
        return asker.choose(question, choices)
    for number, choice in enumerate(choices, 1):
        err.print(Text.assemble((f"{number:>4}  ", "cyan"), choice), no_wrap=True, overflow="ellipsis")
    return pick(question, len(choices))


class ChatPrompt:
    """The prompt between turns. It completes `commands` after a slash, and the files in `folder` after an at sign."""

    def __init__(
        self,
        prompt: str,
        commands: Callable[[], Mapping[str, str]],
        folder: Callable[[], Path],
        history: list[str],
    ) -> None:
        self._prompt = prompt
        self._editor: Editor | None = None
        if _has_editor():
            from respool.cli.terminal import completion, editor

            self._editor = editor.Editor(prompt, completion.ChatCompleter(commands, folder), history)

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


def can_keep_a_prompt() -> bool:
    """Whether the prompt can stay under the transcript, which takes both on one capable terminal."""
    return _has_editor() and out.is_terminal and sys.stdout.isatty()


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
