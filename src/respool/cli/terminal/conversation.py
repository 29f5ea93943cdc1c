"""The state of a chat, and its turns."""

import signal
from dataclasses import dataclass
from typing import Literal

from rich.text import Text

from respool.cli.lookup import short_id, title_of
from respool.cli.output import counted, one_line, out, say, short_path
from respool.cli.target import ServerTarget
from respool.cli.terminal.approvals import ask_user
from respool.cli.terminal.follower import RunFollower, why_unfinished
from respool.cli.terminal.held import held_facts, held_runs
from respool.cli.terminal.keyboard import ask
from respool.cli.terminal.screen import Screen
from respool.cli.terminal.transcript import read_turns
from respool.cli.terminal.usage import dollars
from respool.client import ApiError, Client
from respool.client.results import Run, Session
from respool.client.routes import RewindScope

_RECALLED_TURNS = 3


@dataclass(frozen=True, slots=True)
class RedoPoint:
    """How to reverse a rewind, and which command made it."""

    checkpoint_id: str
    scope: RewindScope
    made_by: Literal["undo", "rewind"]


class Conversation:
    """A chat in progress: its session, its draft and what /redo can bring back."""

    def __init__(self, target: ServerTarget, client: Client, session: Session, *, is_new: bool) -> None:
        self.target = target
        self.client = client
        self.session = session
        self.draft = ""
        self.is_over = False
        self.earlier_inputs: list[str] = []
        # For the rewinds since the last turn.
        self.redo_points: list[RedoPoint] = []
        self._is_new = is_new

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
            self._catch_up(_RECALLED_TURNS)

    def send(self, text: str) -> None:
        self.draft = text  # offered again if the server does not take it
        self.session = self.client.get_session(self.session.id)
        if self.session.status == "waiting":
            self._catch_up(1)
        screen = Screen(out)
        follower = RunFollower(self.client, self.session, screen, ask_user)
        try:
            run = follower.send(text)
        finally:
            if follower.run_id:
                self.draft = ""
                self.redo_points = []
        self._conclude(follower, screen, run)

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
                self.client.withdraw_run(run.id)
                self.draft = "\n\n".join(filter(None, (self.draft, *run.pending_input)))
            elif choice in ("s", "send"):
                self._send_held(run)

    def _send_held(self, run: Run) -> None:
        cursor = self.client.list_entries(self.session.id, limit=1).cursor
        sent = self.client.resume_run(run.id, attended=True)
        self.redo_points = []
        screen = Screen(out)
        follower = RunFollower(self.client, self.session, screen, ask_user)
        self._conclude(follower, screen, follower.join(sent, cursor))

    def switch_to(self, session: Session, *, is_new: bool) -> None:
        self._discard_if_unused()
        self.session = session
        self._is_new = is_new
        self.redo_points = []

    def leave(self) -> None:
        if not self._discard_if_unused():
            say(f"To go on: respool chat --session {short_id(self.session.id)}{self.target.flags}", "dim")

    def _discard_if_unused(self) -> bool:
        """Delete a new session that had no run, so that `--continue` does not find it."""
        is_unused = self._is_new and not self.client.list_runs(self.session.id, limit=1).data
        if is_unused:
            self.client.delete_session(self.session.id)
        return is_unused

    def _catch_up(self, turns: int) -> None:
        """Print the last turns, and take up a run that is under way."""
        entries = read_turns(self.client, self.session.id, turns)
        self.earlier_inputs = [entry.text for entry in entries.data if entry.role == "user"]
        screen = Screen(out)
        if entries.has_more:
            screen.transcript.note(f"Earlier turns: respool show {short_id(self.session.id)}")
        screen.transcript.add_all(entries.data)
        # Asked after the entries, so that the run's end lies behind their cursor.
        if run_id := self.client.get_session(self.session.id).active_run_id:
            follower = RunFollower(self.client, self.session, screen, ask_user)
            self._conclude(follower, screen, follower.join(self.client.get_run(run_id), entries.cursor))
        elif facts := held_facts(self.client, self.session.id):
            screen.transcript.note(facts[0], "yellow")

    def _conclude(self, follower: RunFollower, screen: Screen, run: Run) -> None:
        for warning in run.warnings:
            screen.transcript.note(warning.message, "yellow")
        if why := why_unfinished(run):
            screen.transcript.note(why, "red" if run.status == "failed" else "yellow")
        if follower.signal == signal.SIGTERM:
            self.is_over = True
            return
        changes = self._change_facts(run) if follower.used_tools else []
        if facts := changes + held_facts(self.client, self.session.id) + self._usage_facts():
            screen.transcript.note(" · ".join(facts))

    def _change_facts(self, run: Run) -> list[str]:
        files = self.client.diff_run(run.id).data if self.session.workspace else []
        return [f"{counted(len(files), 'file')} changed (/diff, /undo)"] if files else []

    def _usage_facts(self) -> list[str]:
        cost = self.client.get_usage(session=self.session.id).total.cost_usd
        spent = [f"{dollars(cost)} so far"] if cost else []
        try:
            context = self.client.get_context(self.session.id, messages=False)
        except ApiError:  # the model cannot be used, which the run has just said
            return spent
        share = f" ({context.tokens / context.window:.0%})" if context.window else ""
        return [f"{context.tokens:,} tokens in context{share}", *spent]
