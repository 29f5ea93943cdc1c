"""`respool merge`."""

from typing import Any

import click

from respool.cli.lookup import find_session, session_argument, short_id, title_of
from respool.cli.options import (
    dry_run_option,
    examples,
    json_option,
    on_conflict_option,
    targeted,
    yes_option,
)
from respool.cli.output import one_line, print_json, say, short_path
from respool.cli.target import ServerTarget
from respool.cli.terminal import file_plan
from respool.cli.terminal.previews import until_current
from respool.client import ApiError, Client
from respool.client.going_back import Preview
from respool.client.results import Merge, Session
from respool.client.routes import OnConflict
from respool.client.wording import count_files

_WORDING = {
    "create": "add",
    "restore": "change",
    "changed_since": "both sides changed it: skip keeps the parent's, overwrite takes the fork's",
}
_LISTED_FORKS = 10


@click.command(
    epilog=examples("merge ses_3f9a", "merge ses_3f9a --dry-run", "merge ses_3f9a --on-conflict skip --yes")
)
@session_argument
@on_conflict_option(
    help="Where both sides changed the same lines, skip keeps the parent's file and overwrite takes the fork's."
    "  [default: ask, or with --yes fail]"
)
@dry_run_option
@yes_option
@json_option
@targeted
def merge(
    target: ServerTarget,
    name: str | None,
    on_conflict: OnConflict | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Bring a fork's changes into its parent's folder. By default, those of the fork that works in this folder.

    It shows what will change, and asks. It changes files and makes no commit. A merge can be undone.
    """
    with target.connect() as client:
        fork = find_session(client, name)

    def call(**options: Any) -> Merge:
        with target.connect() as client:
            _admit_both(target, client, fork)
            try:
                return client.merge(fork.id, **options)
            except ApiError as error:
                if error.code == "nothing_to_merge":
                    error.message = _no_such_fork(target, client, fork)
                raise

    def attempt() -> None:
        preview = Preview(call, on_conflict=on_conflict or "fail")
        plan = preview.result
        if not (as_json and (yes or dry_run)):
            with target.connect() as client:
                _print_plan(fork, client.get_session(plan.session_id), plan)
        if dry_run or not (plan.files or plan.conflicts):
            if as_json:
                print_json(plan)
            return
        done = file_plan.confirm_plan("Merge?", preview, has_policy=bool(on_conflict), yes=yes).carry_out()
        if as_json:
            print_json(done)
        else:
            _print_outcome(target, fork, done)

    until_current(attempt, is_asking=not yes)


def _admit_both(target: ServerTarget, client: Client, fork: Session) -> None:
    """Admit the fork, and the nearest session before it that works elsewhere: that is what it merges into."""
    target.admit(client, fork)
    session = fork
    try:
        while session.parent_id and session.workspace == fork.workspace:
            session = client.get_session(session.parent_id)
    except ApiError as error:
        if error.status != 404:  # the merge itself says that the parent is deleted
            raise
    target.admit(client, session)


def _no_such_fork(target: ServerTarget, client: Client, session: Session) -> str:
    """Why a session cannot be merged, and which of its project's forks can."""
    forks = [
        each
        for each in client.list_sessions(limit=200).data
        if each.worktree and each.worktree.origin == session.workspace
    ]
    lines = [
        f"  respool merge {short_id(each.id)}{target.flags}  # {one_line(each.agent)}: {title_of(each)}"
        for each in forks[:_LISTED_FORKS]
    ]
    advice = "These are:" if forks else "`respool fork --worktree` makes one."
    return "\n".join([f"{short_id(session.id)} is no fork with a folder of its own. {advice}", *lines])


def _print_plan(fork: Session, parent: Session, plan: Merge) -> None:
    into = f"{short_path(parent.workspace or '')} ({short_id(parent.id)})"
    say(f"{short_id(fork.id)} ({title_of(fork)}): its changes into {into}", "bold")
    file_plan.print_files(plan, _WORDING)
    if plan.files or plan.conflicts:
        return
    if plan.uncovered:
        say("There is nothing that can be merged.")
        _say_what_is_left(fork)
    else:
        say("There is nothing to merge: the parent's folder has all of the fork's changes.")


def _say_what_is_left(fork: Session) -> None:
    folder = short_path(fork.workspace or "")
    say(f"What is not merged stays in {folder}. Copy what you need before you delete the fork.", "yellow")


def _is_whole(done: Merge) -> bool:
    merged = {file.path for file in done.files}
    is_any_skipped = any(conflict.path not in merged for conflict in done.conflicts)
    is_any_left_out = any(why != "hard_link" for why in done.why_uncovered.values())
    return not (is_any_skipped or is_any_left_out)


def _print_outcome(target: ServerTarget, fork: Session, done: Merge) -> None:
    if not done.undo_checkpoint_id:
        say("Nothing was merged.")
        return
    say(f"Merged: {count_files(done)}.")
    say(
        f"To undo this: respool rewind {short_id(done.session_id)} {done.undo_checkpoint_id}{target.flags}",
        "dim",
    )
    if not _is_whole(done):
        _say_what_is_left(fork)
    elif fork.worktree:
        say(
            f"To remove the fork and its worktree: respool sessions delete {short_id(fork.id)}{target.flags}",
            "dim",
        )
