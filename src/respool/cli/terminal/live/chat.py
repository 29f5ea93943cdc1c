"""The main thread of the chat: it takes keys, signals and events from one inbox, and acts on each in turn."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue

from rich.text import Text

from respool.cli.lookup import title_of
from respool.cli.output import err, one_line, out, say, without_spinners
from respool.cli.terminal import slash
from respool.cli.terminal.approvals import settle
from respool.cli.terminal.completion import ChatCompleter
from respool.cli.terminal.conversation import Conversation
from respool.cli.terminal.follower import handling_signals, why_unfinished
from respool.cli.terminal.keyboard import asking_at
from respool.cli.terminal.live.feed import News
from respool.cli.terminal.live.intents import Answer, Intent, Line, Question, Wish
from respool.cli.terminal.live.layout import Frame
from respool.cli.terminal.live.notices import Notices
from respool.cli.terminal.live.prompt import LivePrompt
from respool.cli.terminal.live.status import queue_lines, status_line
from respool.cli.terminal.live.watch import SessionWatch
from respool.cli.terminal.screen import Screen
from respool.cli.terminal.transcript import PROMPT
from respool.client import ApiError
from respool.client.results import Approval, Run
from respool.errors import Conflict, RespoolError

_FRAME_SECONDS = 0.1
_IDLE_FRAME_SECONDS = 0.5

Item = Intent | News


class _Overtaken(Exception):
    """Something has happened that comes before the open question, or makes it moot."""


class LiveChat:
    """A chat in which the user can type at any time."""

    def __init__(self, talk: Conversation) -> None:
        self._talk = talk
        self._inbox: SimpleQueue[Item] = SimpleQueue()
        # What came while a question was open, and waits for its answer.
        self._postponed: deque[Item] = deque()
        self._watch = SessionWatch(talk, self._inbox.put)
        self._prompt = LivePrompt(ChatCompleter(partial(slash.descriptions, talk), talk.folder), self._tell)
        self._notices = Notices(self._prompt)
        self._command: str | None = None
        # The run whose plan is yet to be accepted or declined.
        self._planned: Run | None = None
        self._is_asking = self._is_sudden = self._is_terminating = self._may_reconnect = False
        self._overtakes: Callable[[Item], bool] = lambda _: False

    def converse(self) -> None:
        talk = self._talk
        with (
            closing(self._watch),
            handling_signals(self._on_signal),
            without_spinners(),
            self._prompt.shown(),
            asking_at(self),
        ):
            self._act(talk.introduce)
            while not talk.is_over:
                self._step()
            if self._watch.current:
                say("The run goes on.", "yellow")

    # What a conversation needs to show its runs.

    def start(self, begin: Callable[[], Run]) -> None:
        self._watch.keep_up()
        self._watch.add(begin())

    def take_up(self, screen: Screen, cursor: int) -> None:
        self._prompt.remember(self._talk.earlier_inputs)
        self._watch.begin(screen, cursor)

    # What the commands and approvals need to ask.

    def ask(self, text: str) -> str:
        answer = self._answer_to(Question(text, self._is_sudden))
        err.print(Text.assemble((text, "bold"), answer), soft_wrap=True)
        return answer

    def choose(self, text: str, choices: Sequence[str]) -> int:
        return int(self._answer_to(Question(text, choices=tuple(choices))))

    def expect_typing(self) -> None:
        self._is_sudden = True

    def _answer_to(self, question: Question) -> str:
        self._is_asking, self._is_sudden = True, False
        self._prompt.ask(question)
        try:
            while True:
                item = self._next()
                if isinstance(item, Answer) and item.question is question:
                    return item.text
                self._meanwhile(item)
        finally:
            self._is_asking = False
            self._prompt.ask(None)

    def _meanwhile(self, item: Item) -> None:
        """Deal with what comes while a question is open."""
        if item in (Wish.STOP, Wish.INTERRUPT):
            raise KeyboardInterrupt
        if item in (Wish.LEAVE, Wish.TERMINATE) or self._overtakes(item):
            self._postponed.append(item)
            raise _Overtaken
        is_message = isinstance(item, Line) and not slash.is_command(item.text)
        if self._command or not (is_message or isinstance(item, Wish)):
            self._postponed.append(item)
            return
        feed = self._watch.feed
        self._handle(item)
        if self._watch.feed is not feed:  # the question came from a server that is gone
            raise _Overtaken

    @contextmanager
    def _asking_until(self, overtakes: Callable[[Item], bool]) -> Iterator[None]:
        self._overtakes = overtakes
        try:
            with suppress(_Overtaken):
                yield
        finally:
            self._overtakes = lambda _: False
            self._notices.cancel()

    def _tell(self, intent: Intent) -> None:
        """Runs in the prompt's thread. Only a signal reaches a command that waits for the server."""
        if intent is Wish.INTERRUPT and self._command and not self._is_asking:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            self._inbox.put(intent)

    def _on_signal(self, number: int, _: object) -> None:
        if number == signal.SIGINT and self._command:
            raise KeyboardInterrupt
        self._inbox.put(Wish.INTERRUPT if number == signal.SIGINT else Wish.TERMINATE)

    def _step(self) -> None:
        try:
            approval = self._watch.approval
            if self._postponed:
                self._handle(self._postponed.popleft())
            elif approval and self._inbox.empty():
                self._settle(approval)
            elif self._has_plan() and self._inbox.empty():
                self._review_plan()
            else:
                self._handle(self._next())
        except (ApiError, RespoolError) as error:
            say(error.message, "red")
        except KeyboardInterrupt:
            say("Cancelled.", "dim")
        self._talk.is_over |= self._is_terminating and self._watch.current is None

    def _next(self) -> Item:
        """Wait for the next item, and keep the prompt current meanwhile."""
        while True:
            if self._inbox.empty():
                self._draw()
                self._notices.tick()
            is_moving = self._is_asking or self._watch.current
            with suppress(Empty):
                return self._inbox.get(timeout=_FRAME_SECONDS if is_moving else _IDLE_FRAME_SECONDS)

    def _handle(self, item: Item) -> None:
        match item:
            case News() if item.feed is self._watch.feed:
                self._hear(item)
            case Line() if slash.is_command(item.text):
                self._perform(item.text)
            case Line():
                self._talk.draft = item.text  # it comes back even if no server can be reached
                self._act(partial(self._talk.send, item.text, steers=item.steers))
            case Answer() if len(item.text) > 1 and not item.question.choices:  # its question was overtaken
                self._prompt.offer(item.text)
            case Wish():
                self._grant(item)

    def _grant(self, wish: Wish) -> None:
        talk, watch = self._talk, self._watch
        match wish:
            case Wish.INTERRUPT if watch.current is None:
                say(slash.HOW_TO_LEAVE, "dim")
            case Wish.STOP | Wish.INTERRUPT:
                watch.stop()
            case Wish.TAKE_BACK if watch.queued:
                self._act(self._take_back)
            case Wish.TOGGLE_PLAN:
                talk.is_planning = not talk.is_planning
            case Wish.LEAVE:
                talk.is_over = True
            case Wish.TERMINATE:
                talk.is_over, self._is_terminating = self._is_terminating, True
                watch.stop()

    def _take_back(self) -> None:
        run = self._watch.queued[-1]
        self._talk.withdraw(run)
        del self._watch.runs[run.id]

    def _perform(self, line: str) -> None:
        def perform() -> None:
            if self._watch.current and slash.needs_rest(line):
                self._talk.draft = line
                raise Conflict("That has to wait for the run to end. Esc stops it.", code="session_busy")
            slash.perform(self._talk, line)
            self._talk.measure()

        out.print(Text.assemble((f"\n{PROMPT}", "bold cyan"), (line, "bold")), soft_wrap=True)
        self._command = line.split()[0]
        try:
            self._draw()
            with suppress(_Overtaken):
                self._act(perform)
        finally:
            self._command = None

    def _act(self, action: Callable[[], None]) -> None:
        """Do what the user asked for. Text that the conversation hands back goes to the prompt."""
        talk = self._talk

        def act() -> None:
            action()
            self._watch.keep_up()
            self._may_reconnect = True

        try:
            talk.attempt(act)
        finally:
            if self._watch.feed:
                talk.client = self._watch.feed.client
        if talk.draft:
            self._prompt.offer(talk.draft)
            talk.draft = ""

    def _hear(self, news: News) -> None:
        may_reconnect, self._may_reconnect = self._may_reconnect, False
        if isinstance(news.content, ApiError):
            self._lose(news.content, may_reconnect=may_reconnect)
            return
        if news.content.type == "session.rewound":
            self._planned = None
        if run := self._watch.take(news.content):
            self._after(run)

    def _lose(self, error: ApiError, *, may_reconnect: bool) -> None:
        """The feed has ended. The next line connects again, so between runs there is nothing to say."""
        was_running = self._watch.current is not None
        self._watch.close()
        if may_reconnect and error.status == 401:  # it still had the secret of an earlier server
            self._act(lambda: None)
        elif was_running or error.code == "session_not_found":
            raise error

    def _after(self, run: Run) -> None:
        talk = self._talk
        if self._watch.current or self._is_terminating:
            return
        if not run.own_command:
            self._planned = run
        if not self._has_plan():
            self._notices.ended(title_of(talk.session), why_unfinished(run) or run.output_text or "Done.")

    def _has_plan(self) -> bool:
        run, talk = self._planned, self._talk
        if run is None or self._watch.current or self._watch.feed is None:
            return False
        return run.session_id == talk.session.id and talk.has_plan(run)

    def _review_plan(self) -> None:
        """Ask about the plan. After a command that came in between, it is asked again."""

        def overtakes(item: Item) -> bool:
            is_moot = _is_event(item, "run.started") or _is_event(item, "session.rewound")
            return is_moot or isinstance(item, Line) or item is Wish.TOGGLE_PLAN

        self._notices.waits(title_of(self._talk.session), "The plan is ready.")
        self.expect_typing()
        with self._asking_until(overtakes):
            self._act(self._talk.review_plan)
            self._planned = None

    def _settle(self, approval: Approval) -> None:
        run = self._watch.current
        assert run

        def overtakes(item: Item) -> bool:
            if isinstance(item, Line):
                return slash.is_command(item.text)
            if not isinstance(item, News):
                return False
            event = item.content
            if isinstance(event, ApiError):
                return True
            if event.type == "approval.answered" and event.call_id == approval.call_id:
                self._watch.screen.transcript.note("That was answered elsewhere.", "yellow")
                return True
            return event.type == "run.finished" and event.run_id == run.id

        subject = approval.command or approval.text or approval.name
        self._notices.waits(title_of(self._talk.session), f"Waiting for you: {subject}")
        with self._asking_until(overtakes):
            try:
                settle(self._talk.client, run.id, approval, self._talk.decide, self._watch.screen.transcript)
            except KeyboardInterrupt:
                self._watch.stop()
            except ApiError:
                self._watch.close()  # or it would be asked again at once, and for ever
                raise
            self._watch.reload(run.id)

    def _draw(self) -> None:
        watch = self._watch
        if self._is_asking:
            moving = []
        elif self._command:
            moving = [Text(), Text(f"{one_line(self._command)} …", "dim")]
        else:
            moving = watch.moving_lines()
        waiting = queue_lines(watch.runs.values())
        gap = [] if moving or self._is_asking else [Text()]
        hints = ["↑ takes back"] if watch.queued else []
        if self._is_asking:
            hints.append("Tab switches")
        else:
            hints += ["Enter queues", "Ctrl-S steers"] if watch.current else ["/help", "Shift-Tab plans"]
        above = [*moving, *gap, *waiting]
        status = status_line(self._talk, hints, out.width)
        self._prompt.draw(
            Frame(_coloured(above), _coloured([status]), bool(watch.current), bool(watch.queued))
        )


def _is_event(item: Item, kind: str) -> bool:
    return isinstance(item, News) and not isinstance(item.content, ApiError) and item.content.type == kind


def _coloured(lines: list[Text]) -> str:
    with out.capture() as capture:
        for line in lines:
            out.print(line, no_wrap=True, overflow="ellipsis")
    return capture.get().removesuffix("\n")
