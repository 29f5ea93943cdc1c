"""Follows several runs at once: shows their calls, answers what they ask, and stops them all on a signal."""

import signal
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from rich.text import Text

from respool.cli.output import busy, err, one_line
from respool.cli.terminal.approvals import Verdict, settle
from respool.cli.terminal.follower import RECONNECTS, handling_signals
from respool.cli.terminal.tool_calls import headline
from respool.cli.terminal.transcript import EntryPrinter
from respool.client import ApiError, Client
from respool.client.results import Approval, Diff, Entry, Event, Run, Session, Total

# Also gets the name of the agent that asks. None leaves its run waiting.
DecideFor = Callable[[Approval, str], Verdict | None]


@dataclass(eq=False, slots=True)
class Attempt:
    """One agent's try at the task, in a fork of its own. `error` says why it could not be started or followed."""

    label: str
    session: Session
    run: Run | None = None
    error: ApiError | None = None
    diff: Diff | None = None
    usage: Total | None = None
    cursor: int = 0  # the last event that was read

    @property
    def seconds(self) -> int | None:
        return self.run.finished_at - self.run.created_at if self.run and self.run.finished_at else None


class ParallelRuns:
    """Starts a run for each attempt, and follows all. `signal` is the one that stopped them; a second ends the wait.

    A thread reads each run's events. Only the main thread prints and asks, so a question is never written over.
    """

    def __init__(self, client: Client, attempts: list[Attempt], decide: DecideFor) -> None:
        self.signal: int | None = None
        self._client = client
        self._attempts = attempts
        self._decide = decide
        self._printer = EntryPrinter(err)
        self._width = max(len(attempt.label) for attempt in attempts)
        self._followed: list[Attempt] = []
        # None says that an attempt's reader has ended, and that its run needs a look.
        self._news: SimpleQueue[tuple[Attempt, Entry | None]] = SimpleQueue()

    def send(self, text: str, limits: dict[str, Any] | None) -> None:
        """Returns once each run has ended, or waits for an answer that cannot be given here."""
        with handling_signals(self._on_signal):
            for attempt in self._attempts:
                self._start(attempt, text, limits)
            if self.signal:
                self._stop_all()  # one may have been started since the signal came
            while self._followed:
                with busy(self._activity()):
                    attempt = self._show_until_needed()
                self._attend_to(attempt)
            if self.signal:
                for attempt in self._attempts:  # one that was left waiting is not followed to its end
                    self._stop(attempt)

    def _start(self, attempt: Attempt, text: str, limits: dict[str, Any] | None) -> None:
        try:
            attempt.cursor = self._client.list_entries(attempt.session.id, limit=1).cursor
            attempt.run = self._client.create_run(attempt.session.id, text, limits=limits, attended=True)
        except ApiError as error:
            attempt.error = error
            self._print(attempt, Text("could not start", "red"))
        else:
            self._follow(attempt)

    def _follow(self, attempt: Attempt) -> None:
        self._followed.append(attempt)
        threading.Thread(target=self._read_events, args=(attempt,), daemon=True).start()

    def _read_events(self, attempt: Attempt) -> None:
        """Pass on a run's entries until it ends or needs an answer."""
        try:
            events = self._client.events(attempt.session.id, after=attempt.cursor, reconnects=RECONNECTS)
            with closing(events):
                for event in events:
                    attempt.cursor = event.id or attempt.cursor
                    if event.entry:
                        self._news.put((attempt, event.entry))
                    if _needs_a_look(event):
                        return
            raise ApiError("The session was deleted.", code="session_not_found")
        except ApiError as error:
            attempt.error = error
        finally:
            self._news.put((attempt, None))

    def _show_until_needed(self) -> Attempt:
        while True:
            attempt, entry = self._news.get()
            if entry is None:
                return attempt
            for call in entry.calls:
                self._print(attempt, headline(call))

    def _attend_to(self, attempt: Attempt) -> None:
        self._followed.remove(attempt)
        assert attempt.run
        try:
            if attempt.error is None:
                attempt.run = self._client.get_run(attempt.run.id)
                if attempt.run.finished_at is None and self._answer_all(attempt, attempt.run):
                    self._follow(attempt)
                    return
        except ApiError as error:
            attempt.error = error
        self._print(attempt, Text("lost" if attempt.error else attempt.run.status, "dim"))

    def _answer_all(self, attempt: Attempt, run: Run) -> bool:
        """Answer the pending approvals. Returns whether the run can go on."""

        def decide(approval: Approval) -> Verdict | None:
            return self._decide(approval, attempt.label)

        for approval in run.pending_approvals:
            if self.signal:
                break
            try:
                with handling_signals(signal.default_int_handler):
                    is_settled = settle(self._client, run.id, approval, decide, self._printer)
            except (KeyboardInterrupt, EOFError):
                self._on_signal(signal.SIGINT)
                break
            if not is_settled:
                return False
        return True

    def _activity(self) -> str:
        labels = ", ".join(attempt.label for attempt in self._attempts if attempt in self._followed)
        return f"Stopping {labels}" if self.signal else f"At work: {labels} · Ctrl-C stops all"

    def _print(self, attempt: Attempt, text: Text) -> None:
        line = Text.assemble((f"{one_line(attempt.label):<{self._width}}  ", "cyan"), text)
        if err.is_terminal:
            line.truncate(err.width, overflow="ellipsis")
        err.print(line, soft_wrap=True)

    def _on_signal(self, number: int, _: object = None) -> None:
        if self.signal:
            raise KeyboardInterrupt
        self.signal = number
        self._stop_all()

    def _stop_all(self) -> None:
        for attempt in self._attempts:
            threading.Thread(target=self._stop, args=(attempt,), daemon=True).start()

    def _stop(self, attempt: Attempt) -> None:
        if attempt.run and attempt.run.finished_at is None:
            with suppress(ApiError):  # it has just ended or the server is gone, and the events tell either
                attempt.run = self._client.stop_run(attempt.run.id)


def _needs_a_look(event: Event) -> bool:
    return event.type == "run.finished" or event.approval is not None
