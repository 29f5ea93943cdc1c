"""Has sessions follow a project's folder that was renamed or moved."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from respool.cli.output import counted, say, short_path
from respool.cli.target import project_folders
from respool.client import ApiError, Client
from respool.client.calls import LOOPBACK
from respool.client.results import Session
from respool.text import clean

RELOCATE_ADVICE = (
    "If the project was copied here or came from another disk: respool sessions relocate --from OLD_PATH"
)


@contextmanager
def advising_relocation() -> Iterator[None]:
    """Say what to do if the server finds a session's folder gone."""
    try:
        yield
    except ApiError as error:
        if error.code == "workspace_not_found":
            error.message += f"\nIf it was renamed, run this in the new folder. {RELOCATE_ADVICE}"
        raise


def follow_project(client: Client) -> None:
    """Bring along the sessions that worked in the current project while it had another path."""
    _follow(client, reversed(project_folders()))  # the top first, since it brings those below it


def follow_session(client: Client, session: Session) -> Session:
    """The session, at its folder's new path if that is gone, and is found above or below the current one."""
    if not session.workspace or is_folder(Path(session.workspace)):
        return session
    parts = Path(session.workspace).parts
    below = [top.joinpath(*parts[start:]) for top in project_folders() for start in range(1, len(parts))]
    _follow(client, [*Path.cwd().parents, *filter(is_folder, below)])
    return client.get_session(session.id)


def _follow(client: Client, folders: Iterable[Path]) -> None:
    if urlsplit(client.url).hostname not in LOOPBACK:  # this machine's paths mean nothing there
        return
    for folder in filter(_can_be_sent, folders):
        try:
            moved = _relocate(client, folder)
        except ApiError as error:
            # Any other refusal, such as an older server's, is no reason to fail a command that did not ask for this.
            if error.code == "workspace_not_allowed":
                say(
                    f"{short_path(str(folder))} has moved, and its sessions cannot follow. {error.message}",
                    "yellow",
                )
                return
            if error.status is None:
                raise
            continue
        if moved:
            say(
                f"The folder has moved to {short_path(str(folder))}, and {counted(len(moved), 'session')} with it."
            )


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  (`Path.is_dir` raises for one that may not be looked at)


def _can_be_sent(folder: Path) -> bool:
    """A path that is not UTF-8 is no session's workspace."""
    return clean(str(folder)) == str(folder)


def _relocate(client: Client, folder: Path) -> list[str]:
    """The server asks for a root only if sessions would move, so none is granted without need."""
    try:
        return client.relocate(folder).data
    except ApiError as error:
        if error.code != "workspace_not_allowed":
            raise
    with suppress(ApiError):  # only a command that can read the data folder may grant one
        client.request("POST", "/api/roots", json={"path": folder})
    return client.relocate(folder).data
