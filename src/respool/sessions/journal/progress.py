"""Shows a run's watchers what its commands print and when it retries, at a bounded size and rate."""

import asyncio
import re
from dataclasses import replace

from respool.history.progress import OutputTail, Retry
from respool.history.runs import Run
from respool.sessions.core.feeds import Feeds, Progress
from respool.text import one_line
from respool.tools.base import Output

# This is also how long a command runs before anything is shown, so a quick one costs no event.
OUTPUT_SECONDS = 0.3
MAX_LINES = 20
MAX_TAIL_BYTES = 2000
MAX_COMMANDS = 8

_RAW_BYTES = 8192
_LINE_LENGTH = 240
# Control sequences, titles and links, and short escapes. The last one may not have arrived whole.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|\Z)|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~]?)")
_TO_LINE_START = re.compile(r"\x1b\[[01]?G")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class ProgressReporter:
    """Keeps one run's progress current in its session's feed."""

    def __init__(self, feeds: Feeds, run: Run) -> None:
        self._feeds = feeds
        self._run = run
        self._retry: Retry | None = None
        self._tails: dict[str, OutputTail] = {}
        self._unshown: dict[str, tuple[str, Output]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = run.id == 0  # nobody can watch a run that is not stored

    def printed(self, call_id: str, command: str, output: Output) -> None:
        """This is called for every piece, so it only takes a note."""
        if not self._is_closed:
            self._unshown[call_id] = command, output
            self._timer = self._timer or asyncio.get_running_loop().call_later(OUTPUT_SECONDS, self._show)

    def output_ended(self, call_id: str) -> None:
        self._unshown.pop(call_id, None)
        if self._tails.pop(call_id, None):
            self._publish()

    def retrying(self, retry: Retry | None) -> None:
        if retry or self._retry:
            self._retry = retry and replace(retry, reason=one_line(retry.reason, _LINE_LENGTH))
            self._publish()

    def close(self) -> None:
        self._is_closed = True
        self._unshown.clear()
        self._feeds.end_progress(self._run)

    def _show(self) -> None:
        unshown, self._unshown, self._timer = self._unshown, {}, None
        for call_id, (command, output) in unshown.items():
            if call_id in self._tails or len(self._tails) < MAX_COMMANDS:
                text = last_lines(output.tail(_RAW_BYTES))
                self._tails[call_id] = OutputTail(call_id, one_line(command, _LINE_LENGTH), text)
        if unshown:
            self._publish()

    def _publish(self) -> None:
        if not self._is_closed:
            self._feeds.set_progress(Progress(self._run, self._retry, tuple(self._tails.values())))


def last_lines(printed: str) -> str:
    """The end of some output as plain text. Of a line that was redrawn, only its last state is left."""
    plain = _ESCAPES.sub("", _TO_LINE_START.sub("\r", printed))
    lines = [_last_state(line) for line in plain.rstrip().split("\n")[-MAX_LINES:]]
    return "\n".join(lines).encode()[-MAX_TAIL_BYTES:].decode(errors="ignore")


def _last_state(line: str) -> str:
    kept: list[str] = []
    for character in line.rstrip("\r").rpartition("\r")[2]:
        if character == "\b":
            del kept[-1:]
        else:
            kept.append(character)
    return _CONTROLS.sub("", "".join(kept))
