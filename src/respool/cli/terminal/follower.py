"""Follows one run to its end: shows it, answers what it asks, and stops it on a signal."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from respool.cli.terminal.approvals import Verdict, settle
from respool.cli.terminal.keyboard import unechoed
from respool.cli.terminal.screen import Screen
from respool.client import ApiError, Client
from respool.client.results import Approval, Entry, Event, Run, Session

# None leaves the run waiting.
Decide = Callable[[Approval], Verdict | None]

RECONNECTS = 5
STARTING_EMBEDDED = "Starting the embedded model. Its first use downloads it"
_OUTPUT_LINES = 4
_OWN_OUTPUT_LINES = 200
_MAX_OUTPUT_BYTES = 2**20


class RunFollower:
    """Starts or joins a run and follows it. `signal` is the one that stopped it; a second ends the wait."""

    def __init__(self, client: Client, session: Session, screen: Screen, decide: Decide) -> None:
        self.signal: int | None = None
        self.used_tools = False
        self._client = client
        self._session = session
        self._screen = screen
        self._decide = decide
        self.run_id: str | None = None
        self._writer_id: str | None = None

    def send(self, text: str, limits: dict[str, Any] | None = None) -> Run:
        return self.start(
            lambda: self._client.create_run(self._session.id, text, limits=limits, attended=True)
        )

    def start(self, begin: Callable[[], Run]) -> Run:
        cursor = self._client.list_entries(self._session.id, limit=1).cursor
        with handling_signals(self._on_signal):
            if is_embedded(self._session):
                self._screen.status = STARTING_EMBEDDED
            with unechoed(), self._screen.animated():
                run = begin()
            return self._follow(run, cursor)

    def join(self, run: Run, cursor: int) -> Run:
        """Take up a run that is under way. The screen has been given the entries up to `cursor`."""
        with handling_signals(self._on_signal):
            return self._follow(run, cursor)

    def _follow(self, run: Run, cursor: int) -> Run:
        self.run_id = run.id
        self._screen.transcript.keeps_output = run.own_command
        self._screen.status = "Waiting for an earlier run" if run.status == "queued" else None
        if self.signal:
            begin_stopping(self._client, run.id)
        events = self._client.events(self._session.id, after=cursor, reconnects=RECONNECTS, progress=True)
        with closing(events):
            is_over = False
            while not is_over and self._answer_all(run):
                with unechoed(), self._screen.animated():
                    is_over = self._show_until_needed(events)
                run = self._client.get_run(run.id)
        return run

    def _show_until_needed(self, events: Iterator[Event]) -> bool:
        """Show events until the run ends or needs an answer. Returns whether it has ended."""
        for event in events:
            self._writer_id = event.run_id or self._writer_id  # only a message's first delta names its run
            is_ours = self._writer_id == self.run_id
            if is_ours:
                self._show(event)
            if event.type == "run.finished" or (is_ours and event.approval):
                return is_ours and not event.approval
        raise ApiError("The session was deleted.", code="session_not_found")

    def _show(self, event: Event) -> None:
        if event.type == "run.started" and not self.signal:
            self._screen.status = None
        elif event.type.endswith(".delta"):
            self._screen.write(event)
        elif event.type.startswith(("output.", "retry.")):
            self._screen.show_progress(event)
        elif event.entry and event.entry.kind != "user":
            self.used_tools |= bool(event.entry.calls)
            self._screen.add(with_output(self._client, self._screen, event.entry))

    def _answer_all(self, run: Run) -> bool:
        """Answer the pending approvals. Returns whether the run can go on."""
        for approval in run.pending_approvals:
            if self.signal:
                break
            try:
                with handling_signals(signal.default_int_handler):
                    is_settled = settle(self._client, run.id, approval, self._decide, self._screen.transcript)
            except (KeyboardInterrupt, EOFError):
                self._on_signal(signal.SIGINT)
                break
            if not is_settled:
                return False
        return not run.held

    def _on_signal(self, number: int, _: object = None) -> None:
        """Stop the run. Raises nothing the first time, so that no event is lost half-shown."""
        if self.signal:
            raise KeyboardInterrupt
        self.signal = number
        self._screen.show_stopping()
        if self.run_id:
            begin_stopping(self._client, self.run_id)


def begin_stopping(client: Client, run_id: str) -> None:
    """Ask in a thread, since the answer comes only once the run has settled."""

    def stop() -> None:
        with suppress(ApiError):  # it has just ended or the server is gone, and the events tell either
            client.stop_run(run_id)

    threading.Thread(target=stop, daemon=True).start()


def with_output(client: Client, screen: Screen, entry: Entry) -> Entry:
    """A result with the end of what its call printed, unless that only read a file."""
    call = screen.transcript.open_calls.get(entry.call_id or "")
    is_telling = entry.outcome == "error" or (
        entry.outcome == "ok" and call and "read" not in call.name.lower()
    )
    if not (is_telling and 0 < entry.bytes <= _MAX_OUTPUT_BYTES):
        return entry
    lines = client.get_entry(entry.id).text.rstrip().splitlines()
    skipped = len(lines) - (_OWN_OUTPUT_LINES if screen.transcript.keeps_output else _OUTPUT_LINES)
    if skipped > 1:
        lines = [f"… {skipped:,} more lines: respool show --entry {entry.id}", *lines[skipped:]]
    return entry.model_copy(update={"text": "\n".join(lines)})


@contextmanager
def handling_signals(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    earlier = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


def is_embedded(session: Session) -> bool:
    return session.agent == "builtin" and (session.model or "").startswith("local/")


def why_unfinished(run: Run) -> str | None:
    """Why a run gave no whole answer, if it did not."""
    if run.status == "completed" and not run.reason:
        return None
    if run.held:
        causes = {"failed": "an earlier one failed", "rewound": "the session was rewound"}
        cause = causes.get(run.hold_reason or "", "an earlier one was stopped")
        return f"The run is held in the queue, because {cause}."
    if run.status == "waiting":
        asked = run.pending_approvals[0]
        subject = "a command outside the sandbox" if asked.leaves_sandbox else asked.name
        return f"The run is waiting for an answer about {subject}."
    if run.error:
        return f"The run failed: {run.error.message}" if run.status == "failed" else run.error.message
    return "Stopped." if run.status == "stopped" else f"The answer was cut short ({run.reason})."
