"""`respool fork`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from respool.cli.lookup import find_session, point_arguments, short_id, split_point
from respool.cli.moved_folders import is_folder
from respool.cli.options import examples, json_option, sandbox_option, targeted
from respool.cli.output import one_line, print_json, say, short_path, write
from respool.cli.session_choice import folder_for_fork
from respool.cli.target import ServerTarget, project_folders
from respool.client import ApiError, Client
from respool.client.results import Session
from respool.client.routes import SandboxMode
from respool.errors import InvalidRequest


@click.command(
    epilog=examples("fork", "fork ses_3f9a chk_12 --workspace ../attempt-2", "fork --agent codex --worktree")
)
@point_arguments
@click.option("--agent", metavar="NAME", help="Go on with another agent.")
@click.option("-m", "--model", metavar="NAME", help="Go on with another model.")
@click.option(
    "-w",
    "--workspace",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="A new or empty folder, which gets the checkpoint's files.",
)
@click.option("--worktree", is_flag=True, help="Work in a new git worktree, on a branch of its own.")
@sandbox_option(help="Go on with another sandbox.")
@click.option("--title", metavar="TEXT", help="The fork's title.")
@json_option
@targeted
def fork(
    target: ServerTarget,
    name: str | None,
    checkpoint_id: str | None,
    workspace: Path | None,
    worktree: bool,
    agent: str | None,
    sandbox: SandboxMode | None,
    as_json: bool,
    **changes: str | None,
) -> None:
    """Branch a session at a checkpoint or, by default, where it is now. Prints the new session's id.

    Without --worktree or --workspace both sessions work in the same folder, and no file changes.
    With either, `respool merge` brings the fork's changes back.
    """
    name, checkpoint_id = split_point(name, checkpoint_id)
    if workspace and worktree:
        raise click.UsageError("Give --workspace or --worktree, not both.")
    with target.connect() as client:
        session = find_session(client, name, checkpoint_id)
        target.admit(client, session)
        if worktree and not session.workspace:
            advice = f"Give it one first: respool fork {short_id(session.id)} --workspace ."
            raise InvalidRequest(
                f"The session has no folder to make a worktree of. {advice}", code="invalid_value"
            )
        with _new_workspace(target, client, workspace) as named:
            folder = named or folder_for_fork(target, client, session, agent)
            made = client.fork(
                session.id,
                checkpoint_id=checkpoint_id,
                agent=agent,
                workspace=folder,
                worktree=worktree,
                sandbox=sandbox,
                **changes,
            )
    if as_json:
        print_json(made)
    else:
        write(made.id)
        _print_next_steps(target, session, made)


def _print_next_steps(target: ServerTarget, source: Session, made: Session) -> None:
    is_apart = made.workspace != source.workspace
    if made.workspace and target.is_on_this_machine and not is_folder(Path(made.workspace)):
        command = f"respool sessions relocate --from {shlex.quote(made.workspace)}{target.flags}"
        say(f"Its folder, {made.workspace}, is not on this machine.", "yellow")
        say(f"If the current folder is that project: {command}")
    elif made.workspace and (is_apart or Path(made.workspace) not in project_folders()):
        kind = ""
        if made.worktree and is_apart:
            branch = made.worktree.branch
            kind = (
                f", a git worktree on the branch {one_line(branch)}" if branch else ", a copy of the folder"
            )
        say(f"It works in {short_path(made.workspace)}{kind}.")
    say(f"To go on in it: respool chat --session {short_id(made.id)}{target.flags}", "dim")
    if source.workspace and is_apart:
        say(f"To bring its changes back: respool merge {short_id(made.id)}{target.flags}", "dim")


@contextmanager
def _new_workspace(target: ServerTarget, client: Client, folder: Path | None) -> Iterator[Path | None]:
    """Make and grant the fork's folder. One that was made in vain is removed."""
    if folder is None or target.url:
        yield folder
        return
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidRequest(f"Cannot make the folder {folder}: {error.strerror}.") from None
    try:
        target.grant(client, folder)
        yield folder.resolve()
    except ApiError:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
