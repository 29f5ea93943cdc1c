"""`respool sessions`."""

import sys
from pathlib import Path
from typing import Any

import click
from rich.table import Column
from rich.text import Text

from respool.cli.local_zone import local_zone
from respool.cli.lookup import find_session, session_ids, short_id, title_of
from respool.cli.moved_folders import follow_project
from respool.cli.options import examples, json_option, targeted, user_option, yes_option
from respool.cli.output import (
    confirm,
    counted,
    one_line,
    print_json,
    print_table,
    say,
    short_path,
    table,
    when,
)
from respool.cli.resets import reset_in_words
from respool.cli.target import ServerTarget
from respool.client import ApiError
from respool.client.calls import given
from respool.client.results import DeletedSession, Session
from respool.errors import NotFound

_named = click.argument("name", metavar="SESSION", shell_complete=session_ids)

_LISTED_PATHS = 20


@click.group(
    invoke_without_command=True,
    epilog=examples(
        "sessions --here", "sessions rename ses_3f9a 'Fix the login test'", "sessions delete ses_3f9a"
    ),
)
@click.option("--here", is_flag=True, help="Only those that work in the current folder.")
@click.option("--title", "q", metavar="TEXT", help="Only those with these words in their title.")
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@user_option(help="Only this end user's.")
@click.option(
    "--child-of", metavar="SESSION", help="Only this one's child sessions, which are otherwise left out."
)
@click.option("-a", "--all", "everything", is_flag=True, help="Archived ones too.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 1000), default=50, show_default=True, help="The most to list."
)
@click.option("--after", metavar="SESSION", help="Go on after this one.")
@json_option
@targeted
def sessions(
    target: ServerTarget,
    here: bool,
    everything: bool,
    after: str | None,
    child_of: str | None,
    as_json: bool,
    **wanted: Any,
) -> None:
    """List sessions, those that were used last first. Or change one."""
    context = click.get_current_context()
    if action := context.invoked_subcommand:
        context.default_map = {
            action: {"data": target.data, "url": target.url, "config": target.config, "as_json": as_json}
        }
        return
    with target.reading() as client:
        follow_project(client)
        page = client.list_sessions(
            workspace=Path.cwd() if here else None,
            archived="any" if everything else None,
            after=after and find_session(client, after).id,
            child_of=child_of and find_session(client, child_of).id,
            **wanted,
        )
    if as_json:
        print_json(page)
    elif not page.data:
        say("There are no such sessions. `respool chat` starts one, and `respool import` brings yours in.")
    else:
        _print_sessions(page.data)
        if page.has_more:
            say(f"There are more: add --after {short_id(page.data[-1].id)}.", "dim")


def _print_sessions(found: list[Session]) -> None:
    has_users = any(session.user for session in found)
    rows = table(
        *(Column(name, no_wrap=True) for name in ("Session", "Last used", "Agent", "Status")),
        *(["User"] if has_users else []),
        "Folder",
        "Title",
    )
    for session in found:
        status = "archived" if session.archived else session.status
        rows.add_row(
            Text(short_id(session.id), "cyan"),
            when(session.updated_at),
            one_line(session.agent),
            Text(status, "dim" if status in ("idle", "archived") else "yellow"),
            *([Text(one_line(session.user or ""), no_wrap=True)] if has_users else []),
            Text(one_line(Path(session.workspace or "").name), no_wrap=True),
            Text(("★ " if session.pinned else "") + title_of(session), no_wrap=True),
        )
    print_table(rows)


@sessions.command(epilog=examples("sessions rename ses_3f9a 'Fix the login test'"))
@_named
@click.argument("title")
@json_option
@targeted
def rename(target: ServerTarget, name: str, title: str, as_json: bool) -> None:
    """Give a session a title."""
    _change(target, name, "Renamed", as_json, title=title)


def _switch(command: str, description: str, done: str, **change: bool) -> None:
    @sessions.command(command, help=description, epilog=examples(f"sessions {command} ses_3f9a"))
    @_named
    @json_option
    @targeted
    def switch(target: ServerTarget, name: str, as_json: bool) -> None:
        _change(target, name, done, as_json, **change)


_switch("pin", "Keep a session from being cleaned up.", "Pinned", pinned=True)
_switch("unpin", "Let a session be cleaned up again.", "Unpinned", pinned=False)
_switch("archive", "Take a session off the list.", "Archived", archived=True)
_switch("unarchive", "Put a session back on the list.", "Unarchived", archived=False)


@sessions.command(
    "auto-reset",
    epilog=examples(
        "sessions auto-reset support --daily-at 04:00",
        "sessions auto-reset ses_3f9a --key notes --idle-minutes 120",
        "sessions auto-reset support --off",
    ),
)
@_named
@click.option("--daily-at", metavar="HH:MM", help="Each day at this time.")
@click.option("--tz", metavar="ZONE", help="The zone of that time.  [default: this machine's]")
@click.option("--idle-minutes", metavar="N", type=float, help="Once it has not been used for so long.")
@click.option("--key", metavar="KEY", help="Give it this key. It needs one.")
@click.option("--off", is_flag=True, help="Never.")
@json_option
@targeted
def auto_reset(
    target: ServerTarget, name: str, key: str | None, off: bool, as_json: bool, **times: Any
) -> None:
    """Have a session's key move on to a fresh session, daily or after idle time. The old one is archived."""
    if off == (times["daily_at"] is not None or times["idle_minutes"] is not None):
        raise click.UsageError("Give --daily-at, --idle-minutes or both, or else --off.")
    reset = None if off else times | {"tz": times["tz"] or local_zone()}
    with target.connect() as client:
        session = client.update_session(find_session(client, name).id, reset=reset, **given(key=key))
    if as_json:
        print_json(session)
    elif session.reset:
        say(f"{one_line(session.key or '')} starts afresh {reset_in_words(session.reset)}.")
    else:
        say(f"{short_id(session.id)} has no timed reset.")


def _change(target: ServerTarget, name: str, done: str, as_json: bool, **changes: Any) -> None:
    with target.connect() as client:
        session = client.update_session(find_session(client, name).id, **changes)
    if as_json:
        print_json(session)
    else:
        say(f"{done} {short_id(session.id)}: {title_of(session)}")


@sessions.command(
    epilog=examples("sessions relocate --from /mnt/old-disk/shop", "sessions relocate ~/work/shop")
)
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option(
    "--from",
    "old",
    metavar="OLD_PATH",
    type=click.Path(path_type=Path),
    help="Where the folder was. It must be gone from there.",
)
@json_option
@targeted
def relocate(target: ServerTarget, folder: Path, old: Path | None, as_json: bool) -> None:
    """Have a project's sessions work at its new path, by default the current folder.

    After a rename they follow by themselves. A copy, or a move to another disk, needs --from.
    """
    if target.is_on_this_machine:
        folder, old = folder.resolve(), old and old.resolve()
    with target.connect() as client:
        target.grant(client, folder)
        moved = client.relocate(folder, from_=old)
    if as_json:
        print_json(moved)
    elif moved.data or moved.schedules:
        also = f" and {counted(len(moved.schedules), 'schedule')}" if moved.schedules else ""
        say(f"Moved {counted(len(moved.data), 'session')}{also} to {short_path(str(folder))}.")
    elif old:
        raise NotFound(f"No session works in {old}.", code="session_not_found")
    else:
        say("No session had to move. If the folder is a copy, say where it was with --from.")


@sessions.command(epilog=examples("sessions delete ses_3f9a", "sessions delete ses_3f9a --force"))
@_named
@yes_option
@click.option(
    "--force", is_flag=True, help="As --yes, and also if its worktree holds work that is not merged."
)
@json_option
@targeted
def delete(target: ServerTarget, name: str, yes: bool, force: bool, as_json: bool) -> None:
    """Erase a session for good, and a fork's worktree with it. Any other workspace stays, as do usage totals."""
    with target.connect() as client:
        session = find_session(client, name)
    place = f" in {short_path(session.workspace)}" if session.workspace else ""
    say(
        f"{short_id(session.id)}: {title_of(session)} ({session.status}{place}, last used {when(session.updated_at)})"
    )
    what = "it and its worktree" if session.worktree else "it"
    confirm(f"Erase {what}? This cannot be undone.", yes=yes or force)
    is_inside = session.worktree and Path.cwd().is_relative_to(session.worktree.path)
    deleted = _delete(target, session, force=force, may_ask=not yes and sys.stdin.isatty())
    if as_json:
        print_json(deleted)
        return
    say("Deleted.")
    if session.worktree and is_inside and not Path(session.worktree.path).exists():
        say(f"This folder was its worktree. The project is in {short_path(session.worktree.origin)}.")
    if deleted.branch:
        say(f"The branch {one_line(deleted.branch)} is kept, since it has commits.", "yellow")
    if deleted.forks:
        say(f"These forks still hold some of its text: {', '.join(map(short_id, deleted.forks))}.", "yellow")
    if deleted.agent_files:
        say(f"The agent keeps its own copy: {', '.join(deleted.agent_files)}", "yellow")


def _delete(target: ServerTarget, session: Session, *, force: bool, may_ask: bool) -> DeletedSession:
    try:
        with target.connect() as client:
            return client.delete_session(session.id, force=force)
    except ApiError as error:
        if error.code != "unmerged_work":
            raise
        _print_unmerged(error.details.get("paths", []))
        say(f"To keep that work: respool merge {short_id(session.id)}{target.flags}")
        if not may_ask:
            error.message = (
                "Nothing was deleted, since its worktree holds unmerged work. Pass --force to discard that."
            )
            raise
    confirm("Discard that work?", yes=False)
    with target.connect() as client:
        return client.delete_session(session.id, force=True)


def _print_unmerged(paths: list[str]) -> None:
    say("Its worktree has changes that are not merged:", "yellow")
    for path in paths[:_LISTED_PATHS]:
        say(f"  {one_line(path)}")
    if len(paths) > _LISTED_PATHS:
        say("  and more")
