"""`respool fork`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from respool.cli.lookup import find_session, point_arguments, short_id, split_point
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import print_json, say, write
from respool.cli.target import ServerTarget
from respool.client import ApiError, Client
from respool.errors import InvalidRequest


@click.command(epilog=examples("fork", "fork ses_3f9a chk_12 --workspace ../attempt-2", "fork --agent codex"))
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
@click.option("--title", metavar="TEXT", help="The fork's title.")
@json_option
@targeted
def fork(
    target: ServerTarget,
    name: str | None,
    checkpoint_id: str | None,
    workspace: Path | None,
    as_json: bool,
    **changes: str | None,
) -> None:
    """Branch a session at a checkpoint or, by default, where it is now. Prints the new session's id.

    Without --workspace both sessions work in the same folder, and no file changes.
    """
    name, checkpoint_id = split_point(name, checkpoint_id)
    with target.connect() as client:
        session = find_session(client, name, checkpoint_id)
        target.admit(client, session)
        with _new_workspace(target, client, workspace) as folder:
            made = client.fork(session.id, checkpoint_id=checkpoint_id, workspace=folder, **changes)
    if as_json:
        print_json(made)
    else:
        write(made.id)
        say(f"To go on in it: respool chat --session {short_id(made.id)}{target.flags}", "dim")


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
