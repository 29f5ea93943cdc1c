"""`respool rewind`."""

import click

from respool.cli.lookup import find_session, point_arguments, short_id, split_point, title_of
from respool.cli.options import examples, json_option, targeted, yes_option
from respool.cli.output import confirm, print_json, say
from respool.cli.target import ServerTarget
from respool.cli.terminal import rewind_plan
from respool.cli.terminal.keyboard import can_ask
from respool.client.results import Rewind, Session
from respool.client.routes import OnConflict, RewindScope
from respool.errors import Conflict


@click.command(
    epilog=examples("rewind", "rewind --turns 3 --dry-run", "rewind ses_3f9a chk_12 --scope files --yes")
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
@click.option(
    "--on-conflict",
    type=click.Choice(["fail", "skip", "overwrite"], case_sensitive=False),
    help="For files that someone else changed.  [default: ask, or with --yes fail]",
)
@click.option("--stop", is_flag=True, help="First stop the session's run, if it has one in progress.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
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
    with target.connect() as client:
        session = find_session(client, name, checkpoint_id)
        target.admit(client, session)
    _stop_active_run(target, session, may_stop=stop and not dry_run, yes=yes)
    with target.connect() as client:
        turns = [] if checkpoint_id else rewind_plan.last_turns(client, session.id, count or 1)
        checkpoint_id = checkpoint_id or turns[0].before.id
        plan = client.rewind(
            session.id, checkpoint_id, scope=scope, on_conflict=on_conflict or "fail", dry_run=True
        )
    if not (as_json and (yes or dry_run)):
        what = rewind_plan.SCOPE_LABELS[scope]
        say(f"{short_id(session.id)} ({title_of(session)}): {what} back to {checkpoint_id}", "bold")
        rewind_plan.print_plan(plan, scope, turns)
    if dry_run:
        if as_json:
            print_json(plan)
        return
    on_conflict = _confirm_plan(plan, on_conflict, yes=yes)
    with target.connect() as client:
        target.admit(client, session)
        done = client.rewind(session.id, checkpoint_id, scope=scope, on_conflict=on_conflict)
    if as_json:
        print_json(done)
    else:
        same_scope = "" if scope == "both" else f" --scope {scope}"
        say(rewind_plan.describe_rewind(done, scope))
        undo = f"respool rewind {short_id(session.id)} {done.undo_checkpoint_id}{same_scope}"
        say(f"To undo this: {undo}{target.flags}", "dim")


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


def _confirm_plan(plan: Rewind, on_conflict: OnConflict | None, *, yes: bool) -> OnConflict:
    if plan.conflicts and on_conflict is None and not yes and can_ask():
        if settled := rewind_plan.ask_about_conflicts(plan):
            return settled
        raise click.Abort
    if plan.conflicts and on_conflict is None:
        say("To go ahead despite the conflicts, pass --on-conflict skip or overwrite.", "yellow")
    confirm("Rewind?", yes=yes)
    return on_conflict or "fail"
