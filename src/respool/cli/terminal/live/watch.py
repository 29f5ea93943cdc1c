"""Shows a session's runs as they happen, whoever started them."""

from collections.abc import Callable

from rich.text import Text

from respool.cli.output import out
from respool.cli.terminal.conversation import Conversation
from respool.cli.terminal.follower import STARTING_EMBEDDED, begin_stopping, is_embedded, with_output
from respool.cli.terminal.live.feed import News, SessionFeed
from respool.cli.terminal.screen import Screen
from respool.cli.terminal.transcript import is_for_the_user
from respool.client.results import Approval, Entry, Event, Run


class SessionWatch:
    """The session's unfinished runs, kept current by its events, and the screen of the one in progress."""

    def __init__(self, talk: Conversation, deliver: Callable[[News], None]) -> None:
        self.feed: SessionFeed | None = None
        self.runs: dict[str, Run] = {}
        self.screen = Screen(out)
        self._talk = talk
        self._deliver = deliver
        self._session_id: str | None = None
        self._cursor = 0
        self._used_tools = False
        # The calls whose approval may be asked for: all that led up to them is on the screen.
        self._announced: set[str | None] = set()

    @property
    def current(self) -> Run | None:
        """The run that is in progress or, failing that, about to start."""
        going = [run for run in self.runs.values() if not run.held]
        return min(going, key=lambda run: run.status == "queued", default=None)

    @property
    def queued(self) -> list[Run]:
        return [run for run in self.runs.values() if run.status == "queued"]

    @property
    def approval(self) -> Approval | None:
        run = self.current
        if run is None or self.screen.is_stopping:
            return None
        return next((each for each in run.pending_approvals if each.call_id in self._announced), None)

    def begin(self, screen: Screen, cursor: int) -> None:
        """Watch the chat's session, which `screen` shows up to `cursor`."""
        self.screen, self._cursor, self._session_id = screen, cursor, self._talk.session.id
        self._used_tools = bool(screen.transcript.open_calls)
        self._connect()

    def keep_up(self) -> None:
        """Follow the chat to another session, or to a server that has come back."""
        talk = self._talk
        if self._session_id != talk.session.id:
            self.begin(Screen(out), talk.client.list_entries(talk.session.id, limit=1).cursor)
        elif self.feed is None or self.feed.client.url != talk.client.url:
            self._connect()

    def close(self) -> None:
        if self.feed:
            self.feed.close()
        self.feed, self.runs = None, {}

    def add(self, run: Run) -> None:
        """Note a run that was just given input, ahead of its events."""
        if self.current is None:
            self._begin_turn()
        self.runs[run.id] = run

    def reload(self, run_id: str) -> None:
        self.runs[run_id] = self._talk.client.get_run(run_id)
        self._talk.follow_planning(self.runs[run_id])

    def stop(self) -> None:
        run = self.current
        if run and not self.screen.is_stopping:
            self.screen.show_stopping()
            begin_stopping(self._talk.client, run.id)

    def take(self, event: Event) -> Run | None:
        """Show an event. Returns the run that it ends, if that had started."""
        self._cursor = event.id or self._cursor
        if event.type.endswith(".delta"):
            self.screen.write(event)
        elif event.type.startswith(("output.", "retry.")):
            self.screen.show_progress(event)
        elif event.entry:
            self._add_entry(event.entry)
        elif event.type == "run.finished" and event.run_id:
            return self._finish(event.run_id)
        elif event.type == "session.rewound":
            self._note_rewind(event)
        elif event.run_id:
            self._announced.add(event.call_id)
            if event.type == "run.started" and not self.screen.is_stopping:
                self.screen = Screen(out)
            self.reload(event.run_id)
        else:
            self._talk.session = self._talk.client.get_session(self._talk.session.id)
            self._reload_all()
        return None

    def moving_lines(self) -> list[Text]:
        if self.current is None:
            return []
        self.screen.catch_up()
        # With room to spare, the prompt still fits when a narrower terminal wraps these lines.
        return self.screen.moving_lines("Esc")[-max(out.height // 2, 2) :]

    def _connect(self) -> None:
        talk = self._talk
        self.close()
        self.feed = SessionFeed(talk.target, talk.session.id, self._cursor, self._deliver)
        session = talk.client.get_session(talk.session.id)
        for run_id in filter(None, (session.active_run_id, *session.queued_run_ids)):
            self.reload(run_id)
            self._announced |= {each.call_id for each in self.runs[run_id].pending_approvals}

    def _begin_turn(self) -> None:
        self.screen = Screen(out)
        if is_embedded(self._talk.session):
            self.screen.status = STARTING_EMBEDDED

    def _note_rewind(self, event: Event) -> None:
        if event.undo_checkpoint_id not in self._talk.own_rewinds:
            self.screen.transcript.note("The session was rewound from elsewhere.", "yellow")
            self._talk.measure()
        self._reload_all()

    def _reload_all(self) -> None:
        for run_id in self.runs:
            self.reload(run_id)

    def _add_entry(self, entry: Entry) -> None:
        run = self.runs.get(entry.run_id or "")
        self._used_tools |= bool(entry.calls)
        self.screen.transcript.keeps_output = bool(run and run.own_command)
        if is_for_the_user(entry):
            self.screen.add(with_output(self._talk.client, self.screen, entry))
        if entry.kind == "user" and run:
            self.reload(run.id)
        elif entry.calls or entry.kind == "compaction":
            self._talk.measure()

    def _finish(self, run_id: str) -> Run | None:
        self.runs.pop(run_id, None)
        self._reload_all()  # its end may have put them on hold
        run = self._talk.client.get_run(run_id)
        if run.reason == "withdrawn":
            if self.current is None:
                self.screen = Screen(out)
            return None
        screen, used_tools = self.screen, self._used_tools
        self.screen, self._used_tools = Screen(out), False
        self._talk.conclude(screen, run, used_tools=used_tools)
        return run
