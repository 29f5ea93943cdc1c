"""Finds the session that a command means, and completes and shortens its id."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from respool.cli.moved_folders import RELOCATE_ADVICE, follow_project, follow_session
from respool.cli.options import stacked
from respool.cli.output import one_line
from respool.cli.target import ServerTarget, project_folders
from respool.client import ApiError, Client
from respool.client.opening import is_unused
from respool.client.results import Session
from respool.errors import InvalidRequest, NotFound, RespoolError


def session_ids(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Complete a session's id in a shell."""
    target = ServerTarget.named(*map(context.params.get, ("data", "url", "config")))
    try:
        if not (target.url or target.settings.data.exists()):
            return []
        with target.reading() as client:
            found = client.list_sessions(id_prefix=None if "ses_".startswith(typed) else typed).data
    except (ApiError, RespoolError):  # a complaint would land in the middle of the command line
        return []
    return [CompletionItem(each.id, help=one_line(each.title or "")) for each in found]


session_argument = click.argument("name", metavar="[SESSION]", required=False, shell_complete=session_ids)
session_option = partial(
    click.option, "-s", "--session", "name", metavar="SESSION", shell_complete=session_ids
)
# Adds `name` and `checkpoint_id`, for `split_point`.
point_arguments = stacked(
    session_argument, click.argument("checkpoint_id", metavar="[CHECKPOINT]", required=False)
)

_SHORT_ID_LENGTH = len("ses_") + 8
_MAX_CANDIDATES = 5


def split_point(name: str | None, checkpoint_id: str | None) -> tuple[str | None, str | None]:
    """The session and the checkpoint that the arguments name. A checkpoint may stand alone."""
    if checkpoint_id is not None and not checkpoint_id.strip():
        raise InvalidRequest("The checkpoint's id is empty.")
    if name and name.startswith("chk_") and checkpoint_id is None:
        return None, name
    return name, checkpoint_id


def title_of(session: Session) -> str:
    return one_line(session.title or "Untitled")


def short_id(session_id: str) -> str:
    return session_id[:_SHORT_ID_LENGTH]


def find_session(client: Client, name: str | None, checkpoint_id: str | None = None) -> Session:
    """Find a session by its key, its id or the start of its id. With no name, the latest in this folder."""
    follow_project(client)
    if name is not None:
        return follow_session(client, _named(client, name))
    return (
        follow_session(client, _holder_of(client, checkpoint_id)) if checkpoint_id else _latest_here(client)
    )


def _named(client: Client, name: str) -> Session:
    if not name.strip().removeprefix("ses_"):  # an unset shell variable must not pick a session
        raise InvalidRequest("The session's id is empty.")
    found = client.list_sessions(key=name, limit=1).data
    if not found:
        prefix = name.strip().lower()
        found = client.list_sessions(id_prefix=prefix, archived="any", limit=_MAX_CANDIDATES).data
    if not found:
        raise NotFound(
            f"No session has an id that begins with {name}, or that key. `respool sessions` lists them.",
            code="session_not_found",
        )
    if len(found) > 1:
        raise InvalidRequest(
            f"{name} begins several ids, such as {', '.join(short_id(each.id) for each in found)}.",
            code="ambiguous_id",
        )
    return client.get_session(found[0].id)


def _latest_here(client: Client) -> Session:
    """An editor opens a session before anybody writes in it, and that must not hide the last one in use."""
    for folder in project_folders():
        page = client.list_sessions(workspace=folder)
        if page.data:
            used = (each for each in client.every(page) if not is_unused(client, each))
            return client.get_session(next(used, page.data[0]).id)
    message = f"No session works in {Path.cwd()}. Name one: `respool sessions` lists them."
    raise NotFound(f"{message}\n{RELOCATE_ADVICE}", code="session_not_found")


def _holder_of(client: Client, checkpoint_id: str) -> Session:
    """This folder's latest session if it can go there, as a fork can. Or else the one that made the checkpoint."""
    checkpoint = client.get_checkpoint(checkpoint_id)
    with suppress(NotFound):
        latest = _latest_here(client)
        if any(each.id == checkpoint.id for each in client.list_checkpoints(latest.id, inherited=True).data):
            return latest
    return client.get_session(checkpoint.session_id)
