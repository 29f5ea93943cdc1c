"""`respool rewind`."""

import time
from dataclasses import dataclass
from typing import Any

import click

from respool.cli.lookup import find_session, point_arguments, short_id, split_point, title_of
from respool.cli.moved_folders import advising_relocation
from respool.cli.options import (
    dry_run_option,
    examples,
    json_option,
    on_conflict_option,
    targeted,
    yes_option,
)
from respool.cli.output import confirm, one_line, print_json, say
from respool.cli.target import ServerTarget
from respool.cli.terminal import file_plan, rewind_plan
from respool.cli.terminal.keyboard import can_ask
from respool.cli.terminal.previews import until_current
from respool.client import Client
from respool.client.git_wording import destinations, left_elsewhere
from respool.client.going_back import Preview, last_turns
from respool.client.results import Rewind, Session
from respool.client.routes import GitMode, OnConflict, RewindScope
from respool.client.wording import SCOPE_LABELS, has_no_files
from respool.errors import Conflict

_RECORDING_SECONDS = 3


@click.command(
    epilog=examples(
        "rewind",
        "rewind --turns 3 --dry-run",
        "rewind --git restore",
        "rewind ses_3f9a chk_12 --scope files --yes",
    )
)
@point_arguments
@click.option(
    "-n", "--turns", "count", type=click.IntRange(1), help="Take back this many turns.  [default: 1]"
)
@click.option(
    "--scope",
    type=click.Choice(list(SCOPE_LABELS), case_sensitive=False),
    default="both",
    show_default=True,
    help="What goes back.",
)
@on_conflict_option(help="For files that someone else changed.  [default: ask, or with --yes fail]")
@click.option(
    "--git",
    type=click.Choice(["keep", "restore"], case_sensitive=False),
    help="Whether git goes back to its branch and commit too.  [default: ask, or with --yes keep]",
)
@click.option("--stop", is_flag=True, help="First stop the session's run, if it has one in progress.")
@dry_run_option
@yes_option
@json_option
@targeted
def rewind(
    target: ServerTarget,
    name: str | None,
    checkpoint_id: str | None,
    count: int | None,
    scope: RewindScope,
    on_conflict: OnConflict | None,
    git: GitMode | None,
    stop: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Put the conversation and the files back to a checkpoint. By default, take back the last turn in this folder.

    It shows what will change, and asks. A rewind can itself be undone.
    """
    name, checkpoint_id = split_point(name, checkpoint_id)
    if checkpoint_id and count:
        raise click.UsageError("Give a checkpoint or --turns, not both.")
    if git == "restore" and scope == "conversation":
        raise click.UsageError("--git restore goes with the files, so not with --scope conversation.")

    def point_in(client: Client) -> str:
        return checkpoint_id or last_turns(client, session.id, count or 1)[0].before.id

    with target.reading() as client:
        session = find_session(client, name, checkpoint_id)
        target.admit(client, session)
        session = _once_recorded(client, session)
        point_id = None if session.active_run_id else point_in(client)
    if point_id is None:
        _stop_active_run(target, session, may_stop=stop and not dry_run, yes=yes)
        with target.reading() as client:
            point_id = point_in(client)
    command = _Command(target, session, point_id, scope, on_conflict, git, dry_run, yes, as_json)
    until_current(command.attempt, is_asking=not yes)


@dataclass(frozen=True, slots=True)
class _Command:
    """A rewind as its flags ask for it. `on_conflict` and `git` are None where the user is to be asked."""

    target: ServerTarget
    session: Session
    checkpoint_id: str
    scope: RewindScope
    on_conflict: OnConflict | None
    git: GitMode | None
    dry_run: bool
    yes: bool
    as_json: bool

    def attempt(self) -> None:
        options = {"scope": self.scope, "on_conflict": self.on_conflict or "fail", "git": self.git or "keep"}
        preview, can_restore = Preview(self._call, **options), False
        if not (self.as_json and (self.yes or self.dry_run)):
            preview, can_restore = self._show(preview)
        if self.dry_run:
            if self.as_json:
                print_json(preview.result)
            return
        if self.scope == "files" and has_no_files(preview.result) and not self.as_json:
            return  # the plan has said so, and there is nothing to confirm or to undo
        agreed = file_plan.confirm_plan("Rewind?", preview, has_policy=bool(self.on_conflict), yes=self.yes)
        done = agreed.carry_out()
        if self.as_json:
            print_json(done)
        else:
            rewind_plan.print_outcome(done, self.scope)
            self._print_next_steps(done, can_restore=can_restore)

    def _call(self, **options: Any) -> Rewind:
        reach = self.target.reading if options.get("dry_run") else self.target.connect
        with reach() as client, advising_relocation():
            self.target.admit(client, self.session)
            return client.rewind(self.session.id, self.checkpoint_id, **options)

    def _show(self, preview: Preview[Rewind]) -> tuple[Preview[Rewind], bool]:
        """Show a dry run, and offer to take git back. Returns the one chosen, and whether git could go back."""
        name = f"{short_id(self.session.id)} ({title_of(self.session)})"
        say(f"{name}: {SCOPE_LABELS[self.scope]} back to {self.checkpoint_id}", "bold")
        rewind_plan.print_plan(preview.result)
        if not left_elsewhere(preview.result):
            return preview, False
        restoring = preview.with_options(git="restore")
        if not rewind_plan.can_restore_git(preview.result, restoring.result):
            return preview, False
        may_ask = self.git is None and not (self.yes or self.dry_run)
        return restoring if _offer_git(preview.result, restoring.result, may_ask=may_ask) else preview, True

    def _print_next_steps(self, done: Rewind, *, can_restore: bool) -> None:
        command = f"respool rewind {short_id(self.session.id)}"
        flags = ("" if self.scope == "both" else f" --scope {self.scope}") + self.target.flags
        if can_restore and left_elsewhere(done) and not done.conflicts:
            say(f"To take git back too: {command} {self.checkpoint_id} --git restore{flags}", "dim")
        self._print_resume_command(done)
        say(f"To undo this: {command} {done.undo_checkpoint_id}{flags}", "dim")

    def _print_resume_command(self, done: Rewind) -> None:
        """An agent that is open in its own terminal still has the whole conversation."""
        if self.scope == "files" or self.session.agent == "builtin":
            return
        with self.target.connect() as client:
            command = client.get_session(self.session.id).resume_command
        why_not = [each.message for each in done.warnings if each.code == "no_rewound_copy"]
        if command:
            say(f"To go on from there in the agent itself: {command}")
        else:
            say(
                " ".join(why_not) or "There is nothing to resume in the agent itself, so start it afresh.",
                "yellow",
            )


def _once_recorded(client: Client, session: Session) -> Session:
    """A recorded turn that has just ended takes a moment to be stored."""
    deadline = time.monotonic() + _RECORDING_SECONDS
    while (
        session.active_run_id
        and client.get_run(session.active_run_id).recorded
        and time.monotonic() < deadline
    ):
        time.sleep(0.1)
        session = client.get_session(session.id)
    return session


def _offer_git(plan: Rewind, restoring: Rewind, *, may_ask: bool) -> bool:
    """Whether the user wants git restored too. Where that cannot be asked, name the flag."""
    if may_ask and can_ask():
        return rewind_plan.ask_about_git(plan, restoring)
    say(f"--git restore takes git back too, to {one_line(destinations(left_elsewhere(plan)))}.")
    return False


def _stop_active_run(target: ServerTarget, session: Session, *, may_stop: bool, yes: bool) -> None:
    if not may_stop:
        raise Conflict(
            "The session has a run in progress. Wait for it, or rewind with --stop.", code="session_busy"
        )
    confirm(f"Stop the run in {short_id(session.id)} ({title_of(session)})?", yes=yes)
    with target.connect() as client:
        if run_id := client.get_session(session.id).active_run_id:
            client.stop_run(run_id)
