"""Finds the run in progress that `stop` or `approve` means."""

from dataclasses import dataclass
from pathlib import Path

import click

from respool.cli.lookup import find_session, short_id, title_of
from respool.cli.output import err, one_line, say, short_path
from respool.cli.target import ServerTarget, project_folders
from respool.cli.terminal.keyboard import can_ask, pick
from respool.client import Client
from respool.client.results import Run, Session
from respool.errors import InvalidRequest, NotFound

_MAX_SESSIONS = 1000


@dataclass(frozen=True, slots=True)
class RunChoice:
    """A run, with its session."""

    session: Session
    run: Run

    @property
    def label(self) -> str:
        return f"{short_id(self.session.id)} ({title_of(self.session)})"


def choose_run(target: ServerTarget, name: str | None, *, waiting: bool) -> RunChoice:
    """The run that `name` means. Without one, this folder's or else the only one. Of several, the user picks."""
    with target.connect() as client:
        if name is not None:
            return _named(client, name, waiting=waiting)
        sessions = _at_work(client, waiting=waiting)
    if not sessions:
        raise _nothing("", waiting=waiting)
    session = sessions[0] if len(sessions) == 1 else _pick(sessions)
    with target.connect() as client:
        return _in_session(client, session, waiting=waiting)


def _named(client: Client, name: str, *, waiting: bool) -> RunChoice:
    if not name.startswith("run_") or client.list_sessions(key=name, limit=1).data:
        return _in_session(client, find_session(client, name), waiting=waiting)
    run = client.get_run(name)
    if waiting and not run.pending_approvals:
        raise NotFound(f"That run waits for no answer: its status is {run.status}.", code="not_pending")
    return RunChoice(client.get_session(run.session_id), run)


def _in_session(client: Client, session: Session, *, waiting: bool) -> RunChoice:
    run = client.get_run(session.active_run_id) if session.active_run_id else None
    if run is None or (waiting and not run.pending_approvals):
        raise _nothing(f" in {short_id(session.id)}", waiting=waiting)
    return RunChoice(session, run)


def _at_work(client: Client, *, waiting: bool) -> list[Session]:
    """This folder's sessions with a run in progress, or else all. A program's Response is never taken unnamed."""
    found = client.list_sessions(busy=True, origin="native", archived="any", limit=_MAX_SESSIONS).data
    found = [each for each in found if each.status == "waiting" or not waiting]
    for folder in project_folders():
        if here := [each for each in found if folder in _folders_of(each)]:
            return here
    return found


def _folders_of(session: Session) -> list[Path]:
    """Its workspace and, for a worktree, the project too."""
    names = (session.workspace, session.worktree.origin if session.worktree else None)
    return [Path(name) for name in names if name]


def _pick(sessions: list[Session]) -> Session:
    rows = [_row(session) for session in sessions]
    if not (can_ask() and err.is_terminal):
        listed = "".join(f"\n  {row}" for row in rows)
        raise InvalidRequest(
            f"That could mean {len(rows)} runs. Name one's session:{listed}", code="ambiguous_run"
        )
    for number, row in enumerate(rows, 1):
        say(f"{number:>3}  {row}")
    index = pick("Which one? A number, or Enter for none: ", len(rows))
    if index is None:
        raise click.Abort
    return sessions[index]


def _row(session: Session) -> str:
    place = one_line(short_path(session.workspace or "no folder"))
    return f"{short_id(session.id)}  {session.status}  {session.agent}  {place}  {title_of(session)}"


def _nothing(where: str, *, waiting: bool) -> NotFound:
    if waiting:
        return NotFound(f"No run waits for an answer{where}.", code="not_pending")
    return NotFound(f"No run is in progress{where}.", code="run_not_found")
