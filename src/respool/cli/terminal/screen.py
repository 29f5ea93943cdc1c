"""A run as it happens. What is settled is printed once; only the last block and a status line are redrawn."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from respool.cli.output import one_line
from respool.cli.terminal.markdown import rendered, split_settled
from respool.cli.terminal.progress import RunProgress
from respool.cli.terminal.tool_calls import headline
from respool.cli.terminal.transcript import EntryPrinter
from respool.client.results import Entry, Event

_RESERVED_LINES = 5
# The share of the time that may go into redrawing a long block.
_DRAWING_SHARE = 0.2


class Screen:
    """Draws a run live. Without `shows_text` only the calls are shown: the answer is wanted elsewhere."""

    def __init__(self, console: Console, *, shows_text: bool = True) -> None:
        self.transcript = EntryPrinter(console)
        self.status: str | None = None
        self.is_stopping = False
        self._console = console
        self._shows_text = shows_text
        self._progress = RunProgress()
        self._spinner = Spinner("dots", style="cyan")
        self._began = time.monotonic()
        self._printed = self._unsettled = self._thought = ""
        self._is_behind = False
        self._tail: list[Text] = []
        self._next_drawing = 0.0

    @contextmanager
    def animated(self) -> Iterator[None]:
        if not self._console.is_interactive:
            yield
            return
        live = Live(
            console=self._console,
            get_renderable=lambda: Group(*self.moving_lines("Ctrl-C")),
            transient=True,
            refresh_per_second=10,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        with live:
            yield

    def write(self, delta: Event) -> None:
        if delta.first:
            if self._printed:
                self.transcript.note("The model starts its answer again.", "yellow")
            self._begin_message()
        if delta.type == "reasoning.delta":
            self._thought = (self._thought + delta.text)[-1000:]
        elif self._shows_text:
            self._thought = ""
            self._unsettled += delta.text
            self._is_behind = True
            self.catch_up()

    def show_stopping(self) -> None:
        self.status, self.is_stopping = "Stopping", True

    def show_progress(self, event: Event) -> None:
        """Where nothing is redrawn, as in a log, each retry gets a line."""
        self._progress.take(event)
        if event.type == "retry.scheduled" and not self._console.is_interactive:
            self.transcript.note(self._progress.retry_line() or "", "yellow")

    def add(self, entry: Entry) -> None:
        if entry.kind == "assistant":
            rest = entry.text.removeprefix(self._printed) if self._shows_text else ""
            entry = entry.model_copy(update={"text": rest, "stop": None})  # the run says how it ended
            self._begin_message()
        self._progress.saw(entry)
        self.transcript.add(entry)

    def _begin_message(self) -> None:
        self._printed = self._unsettled = self._thought = ""
        self._tail = []
        self._next_drawing = 0.0

    def catch_up(self) -> None:
        """Render the text that has come since the last time, unless that took too long and was too recent."""
        began = time.monotonic()
        if began < self._next_drawing or not self._is_behind:
            return
        self._is_behind = False
        settled, rest = split_settled(self._unsettled)
        self._printed += self._unsettled[: len(self._unsettled) - len(rest)]
        self._unsettled = rest
        self._tail = rendered(self._console, rest)
        self.transcript.prose(settled)
        self._next_drawing = began + (time.monotonic() - began) / _DRAWING_SHARE

    def moving_lines(self, stop_key: str) -> list[Text]:
        """The unfinished block and what the run is doing. The animation's thread may call it."""
        now = time.monotonic()
        line = Text.assemble(self._frame(now), " ", self._activity())
        hint = Text(f"  {now - self._began:.0f}s · {stop_key} stops", "dim")
        line.truncate(max(self._console.width - len(hint), 10), overflow="ellipsis")
        tail = [*self._tail, *self._progress.output_lines()][
            -max(self._console.height - _RESERVED_LINES, 1) :
        ]
        return [*([Text(), *tail] if tail else []), Text(), line + hint]

    def _frame(self, now: float) -> Text:
        frame = self._spinner.render(now)
        assert isinstance(frame, Text)
        return frame

    def _activity(self) -> Text:
        if self.status:
            return Text(self.status)
        if retry := self._progress.retry_line():
            return Text(retry, "yellow")
        if calls := list(self.transcript.open_calls.values()):
            return headline(calls[0])
        if thought := self._thought.strip().rpartition("\n")[2]:
            room = max(self._console.width - 35, 10)
            return Text.assemble("Thinking ", (one_line(thought)[-room:], "dim italic"))
        return Text("Writing" if self._tail else "Working")
