"""The state of a chat, and its turns."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

from rich.text import Text

from respool.cli.lookup import short_id, title_of
from respool.cli.output import counted, one_line, out, say, short_path
from respool.cli.session_choice import discard_if_unused
from respool.cli.target import ServerTarget
from respool.cli.terminal.approvals import Verdict, ask_about_plan, ask_user
from respool.cli.terminal.attachments import Attachments, stored_input
from respool.cli.terminal.follower import is_embedded, why_unfinished
from respool.cli.terminal.held import held_facts, held_runs
from respool.cli.terminal.keyboard import ask
from respool.cli.terminal.screen import Screen
from respool.cli.terminal.transcript import is_for_the_user, read_turns
from respool.client import ApiError, Client
from respool.client.going_back import Undoing
from respool.client.results import AgentOptions, Approval, Context, Run, Session, Total
from respool.client.wording import GO_AHEAD, dollars, typed_text
from respool.errors import InvalidRequest, RespoolError

_RECALLED_TURNS = 3


def is_shell_command(line: str) -> bool:
    """Whether a typed line is a `!command`. A pasted README may begin with an image, and must not be run."""
    return bool(re.match(r"!(?!\[)", line))


class Chat(Protocol):
    """How a conversation is held: with a prompt that stays, or one turn at a time."""

    def converse(self) -> None:
        """Read and act until the user leaves."""

    def start(self, begin: Callable[[], Run]) -> None:
        """Call `begin`, and show the run that it returns."""

    def take_up(self, screen: Screen, cursor: int) -> None:
        """Go on showing the session, which `screen` has printed up to `cursor`."""


class Conversation:
    """A chat in progress: its session, its draft and where /undo leads."""

    chat: Chat

    def __init__(self, target: ServerTarget, client: Client, session: Session, *, is_new: bool) -> None:
        self.target = target
        self.client = client
        self.session = session
        self.draft = ""
        self.is_over = False
        self.is_planning = False
        self.context: Context | None = None
        self.spent: Total | None = None
        self.agent_options: AgentOptions | None = None
        self.earlier_inputs: list[str] = []
        self.undoing = Undoing()
        # The rewinds that were made here, by the checkpoint that undoes each.
        self.own_rewinds: set[str | None] = set()
        self._is_new = is_new
        self._attachments = Attachments()
        self._planning_run_ids: set[str] = set()
        self._has_declined_plan = False

    def folder(self) -> Path:
        """Where the names of files start from."""
        workspace = self.session.workspace
        return Path(workspace) if workspace and self.target.is_on_this_machine else Path.cwd()

    def attempt(self, action: Callable[[], None], *, starts_server: bool = True) -> None:
        """Run `action` on a new connection, since the server may have restarted. No failure ends the chat."""
        try:
            with self.target.connect(for_runs=starts_server) as self.client:
                self.target.admit(self.client, self.session)
                action()
        except (ApiError, RespoolError) as error:
            say(error.message, "red")
        except (KeyboardInterrupt, EOFError):
            say("Cancelled.", "dim")

    def introduce(self) -> None:
        session = self.session
        folder = short_path(session.workspace) if session.workspace else "no workspace"
        sandbox = None if session.sandbox in (None, "off") else f"sandbox: {session.sandbox}"
        facts = one_line(" · ".join(filter(None, (session.agent, session.model, folder, sandbox))))
        name = "Respool" if self._is_new else title_of(session)
        out.print(Text.assemble((name, "bold"), "  ", (facts, "cyan")), soft_wrap=True)
        caution = "It writes and runs without asking. " if session.approval == "auto" else ""
        out.print(
            f"{caution}/help lists the commands. Ctrl-C stops the agent, and Ctrl-D leaves.", style="dim"
        )
        if not self._is_new:
            self.catch_up(_RECALLED_TURNS)
        if not is_embedded(session):  # measuring would start that model
            self.measure()

    def send(self, line: str, *, steers: bool = False) -> None:
        """Send a message, or run a `!command`. From a pipe, all is text: it may be somebody else's."""
        self.draft = line  # offered again if the server does not take it
        is_typed = sys.stdin.isatty()
        if is_typed and is_shell_command(line):
            if not line[1:].strip():
                raise InvalidRequest("Give a command after the !, such as !git status.")
            self._start(partial(self.client.run_command, self.session.id, line[1:].strip(), attended=True))
            return
        content = self._attachments.input_for(line, self.folder()) if is_typed else line
        mode: Literal["steer", "queue"] = "steer" if steers else "queue"
        create = partial(self.client.create_run, self.session.id, content, mode=mode, attended=True)
        self._start(partial(create, planning=self.is_planning))

    def follow_planning(self, run: Run) -> None:
        """Leave plan mode when a run does: the user has accepted a plan that its agent asked about."""
        if run.planning:
            self._planning_run_ids.add(run.id)
        elif run.id in self._planning_run_ids:
            self._planning_run_ids.remove(run.id)
            self.is_planning = False

    def decide(self, approval: Approval) -> Verdict:
        verdict = ask_user(approval)
        self._has_declined_plan = approval.kind == "plan" and verdict == Verdict("deny")
        return verdict

    def has_plan(self, run: Run) -> bool:
        """Whether a run has ended with a plan that the user has yet to be asked about."""
        return self.is_planning and run.planning and run.status == "completed" and not self._has_declined_plan

    def review_plan(self) -> None:
        verdict = ask_about_plan()
        if verdict.decision == "allow":
            self.is_planning = False
            self.send(GO_AHEAD)
        elif verdict.result:
            self.send(verdict.result)
        else:
            say("Still planning. /plan ends that.", "dim")

    def withdraw(self, run: Run) -> None:
        """Take a queued message back to the prompt."""
        parts = self.client.get_run_input(run.id).input
        self.client.withdraw_run(run.id)
        text = self._attachments.text_for(parts, self.folder())
        self.draft = "\n\n".join(filter(None, (self.draft, text)))

    def recall(self, entry_id: str) -> None:
        """Put a message of the history at the prompt."""
        self.draft = self._attachments.text_for(stored_input(self.client, entry_id), self.folder())

    def _start(self, create: Callable[[], Run]) -> None:
        def begin() -> Run:
            run = create()
            self.follow_planning(run)
            self.draft, self._has_declined_plan = "", False
            return run

        self.chat.start(begin)

    def review_held(self) -> None:
        """Ask of each message on hold whether to send it, withdraw it or leave it."""
        held = held_runs(self.client, self.session.id)
        if not held:
            say("No message is on hold.")
        for run in held:
            for message in run.pending_messages:
                attached = [*message.files, *([counted(message.images, "image")] if message.images else [])]
                say(" · ".join(filter(None, (message.text, *attached))), "bold")
            choice = ask("[s]end it, [w]ithdraw it, or Enter to leave it: ").lower()
            if choice in ("w", "withdraw"):
                self.withdraw(run)
            elif choice in ("s", "send"):
                self.chat.start(partial(self.client.resume_run, run.id, attended=True))

    def switch_to(self, session: Session, *, is_new: bool) -> None:
        self._discard_if_unused()
        self.session = session
        self._is_new = is_new
        self.context = self.spent = self.agent_options = None

    def leave(self) -> None:
        if not self._discard_if_unused():
            say(f"To go on: respool chat --session {short_id(self.session.id)}{self.target.flags}", "dim")

    def _discard_if_unused(self) -> bool:
        return self._is_new and discard_if_unused(self.client, self.session)

    def catch_up(self, turns: int) -> None:
        """Print the last turns, and take up a run that is under way."""
        entries = read_turns(self.client, self.session.id, turns)
        self.earlier_inputs = [typed_text(entry) for entry in entries.data if entry.role == "user"]
        screen = Screen(out)
        if entries.has_more:
            screen.transcript.note(f"Earlier turns: respool show {short_id(self.session.id)}")
        screen.transcript.add_all(filter(is_for_the_user, entries.data))
        if facts := held_facts(self.client, self.session.id):
            screen.transcript.note(facts[0], "yellow")
        if not self.is_planning and self._was_planning():
            self.is_planning = True
            screen.transcript.note("This session was left in plan mode. /plan ends that.", "yellow")
        self.chat.take_up(screen, entries.cursor)

    def _was_planning(self) -> bool:
        """Whether the session was left with a plan that nobody has accepted."""
        runs = self.client.list_runs(self.session.id).data
        turns = (run for run in runs if not (run.own_command or run.rolled_back or run.reason == "withdrawn"))
        return next((run.planning for run in turns), False)

    def measure(self) -> None:
        """Fetch how the session stands: its settings, its cost and the size of its context."""
        self.session = self.client.get_session(self.session.id)
        if self.session.agent != "builtin":
            with suppress(ApiError):  # an older server has no such route
                self.agent_options = self.client.agent_options(self.session.id)
        self.spent = self.client.get_usage(session=self.session.id).total
        try:
            self.context = self.client.get_context(self.session.id, messages=False)
        except ApiError:  # the model cannot be used, which a run will say
            self.context = None

    def conclude(self, screen: Screen, run: Run, *, used_tools: bool) -> None:
        """Say how a run ended, and where the session stands."""
        self.follow_planning(run)
        for warning in run.warnings:
            screen.transcript.note(warning.message, "yellow")
        if why := why_unfinished(run):
            screen.transcript.note(why, "red" if run.status == "failed" else "yellow")
        if self.is_over:
            return
        self.measure()
        changes = self._change_facts(run) if used_tools else []
        if facts := changes + held_facts(self.client, self.session.id) + self._usage_facts():
            screen.transcript.note(" · ".join(facts))

    def _change_facts(self, run: Run) -> list[str]:
        files = self.client.diff_run(run.id).data if self.session.workspace else []
        return [f"{counted(len(files), 'file')} changed (/diff, /undo)"] if files else []

    def _usage_facts(self) -> list[str]:
        context, cost = self.context, self.spent and self.spent.cost_usd
        spent = [f"{dollars(cost)} so far"] if cost else []
        if context is None:
            return spent
        share = f" ({context.tokens / context.window:.0%})" if context.window else ""
        return [f"{context.tokens:,} tokens in context{share}", *spent]
