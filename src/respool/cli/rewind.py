"""`respool rewind`."""

from functools import partial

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
from respool.cli.output import confirm, print_json, say
from respool.cli.target import ServerTarget
from respool.cli.terminal import file_plan, git_report, rewind_plan
from respool.cli.terminal.keyboard import can_ask
from respool.client.results import Rewind, Session
from respool.client.routes import GitMode, OnConflict, RewindScope
from respool.errors import Conflict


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
    type=click.Choice(list(rewind_plan.SCOPE_LABELS), case_sensitive=False),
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
    with target.connect() as client:
        session = find_session(client, name, checkpoint_id)
        target.admit(client, session)
    _stop_active_run(target, session, may_stop=stop and not dry_run, yes=yes)
    is_shown = not (as_json and (yes or dry_run))
    with target.connect() as client, advising_relocation():
        turns = [] if checkpoint_id else rewind_plan.last_turns(client, session.id, count or 1)
        checkpoint_id = checkpoint_id or turns[0].before.id
        preview = partial(
            client.rewind,
            session.id,
            checkpoint_id,
            scope=scope,
            on_conflict=on_conflict or "fail",
            dry_run=True,
        )
        plan = preview(git=git or "keep")
        restoring = preview(git="restore") if is_shown and git_report.left_elsewhere(plan) else None
    if is_shown:
        what = rewind_plan.SCOPE_LABELS[scope]
        say(f"{short_id(session.id)} ({title_of(session)}): {what} back to {checkpoint_id}", "bold")
        rewind_plan.print_plan(plan, scope, turns)
    can_restore = restoring is not None and rewind_plan.can_restore_git(plan, restoring)
    may_ask = git is None and not (yes or dry_run)
    if restoring and can_restore and _offer_git(plan, restoring, may_ask=may_ask):
        plan, git = restoring, "restore"
    if dry_run:
        if as_json:
            print_json(plan)
        return
    if scope == "files" and rewind_plan.has_no_files(plan) and not as_json:
        return  # the plan has said so, and there is nothing to confirm or to undo
    on_conflict = file_plan.confirm_plan("Rewind?", plan, on_conflict, yes=yes)
    with target.connect() as client:
        target.admit(client, session)
        done = client.rewind(
            session.id, checkpoint_id, scope=scope, on_conflict=on_conflict, git=git or "keep"
        )
    if as_json:
        print_json(done)
    else:
        rewind_plan.print_outcome(done, scope)
        _print_next_steps(target, session, done, scope, checkpoint_id if can_restore else None)


def _offer_git(plan: Rewind, restoring: Rewind, *, may_ask: bool) -> bool:
    """Whether the user wants git restored too. Where that cannot be asked, name the flag."""
    if may_ask and can_ask():
        return rewind_plan.ask_about_git(plan, restoring)
    say(f"--git restore takes git back too, to {git_report.destinations(git_report.left_elsewhere(plan))}.")
    return False


def _print_next_steps(
    target: ServerTarget, session: Session, done: Rewind, scope: RewindScope, restorable_id: str | None
) -> None:
    """`restorable_id` is the checkpoint, if git could be taken back to it."""
    command = f"respool rewind {short_id(session.id)}"
    flags = ("" if scope == "both" else f" --scope {scope}") + target.flags
    if restorable_id and git_report.left_elsewhere(done) and not done.conflicts:
        say(f"To take git back too: {command} {restorable_id} --git restore{flags}", "dim")
    say(f"To undo this: {command} {done.undo_checkpoint_id}{flags}", "dim")


def _stop_active_run(target: ServerTarget, session: Session, *, may_stop: bool, yes: bool) -> None:
    if not session.active_run_id:
        return
    if not may_stop:
        raise Conflict(
            "The session has a run in progress. Wait for it, or rewind with --stop.", code="session_busy"
        )
    confirm(f"Stop the run in {short_id(session.id)} ({title_of(session)})?", yes=yes)
    with target.connect() as client:
        if run_id := client.get_session(session.id).active_run_id:
            client.stop_run(run_id)
