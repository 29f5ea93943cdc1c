"""`respool sessions`."""

from pathlib import Path
from typing import Any

import click
from rich.table import Column
from rich.text import Text

from respool.cli.lookup import find_session, session_ids, short_id, title_of
from respool.cli.options import examples, json_option, targeted, yes_option
from respool.cli.output import confirm, one_line, print_json, print_table, say, short_path, table, when
from respool.cli.target import ServerTarget
from respool.client.results import Session

_named = click.argument("name", metavar="SESSION", shell_complete=session_ids)


@click.group(
    invoke_without_command=True,
    epilog=examples(
        "sessions --here", "sessions rename ses_3f9a 'Fix the login test'", "sessions delete ses_3f9a"
    ),
)
@click.option("--here", is_flag=True, help="Only those that work in the current folder.")
@click.option("--title", "q", metavar="TEXT", help="Only those with this in their title.")
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option("-a", "--all", "everything", is_flag=True, help="Archived ones too.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 1000), default=50, show_default=True, help="The most to list."
)
@click.option("--after", metavar="SESSION", help="Go on after this one.")
@json_option
@targeted
def sessions(
    target: ServerTarget, here: bool, everything: bool, after: str | None, as_json: bool, **wanted: Any
) -> None:
    """List sessions, those that were used last first. Or change one."""
    context = click.get_current_context()
    if action := context.invoked_subcommand:
        context.default_map = {
            action: {"data": target.data, "url": target.url, "config": target.config, "as_json": as_json}
        }
        return
    with target.connect() as client:
        page = client.list_sessions(
            workspace=Path.cwd() if here else None,
            archived="any" if everything else None,
            after=after and find_session(client, after).id,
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
    rows = table(
        *(Column(name, no_wrap=True) for name in ("Session", "Last used", "Agent", "Status")),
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


def _change(target: ServerTarget, name: str, done: str, as_json: bool, **changes: Any) -> None:
    with target.connect() as client:
        session = client.update_session(find_session(client, name).id, **changes)
    if as_json:
        print_json(session)
    else:
        say(f"{done} {short_id(session.id)}: {title_of(session)}")


@sessions.command(epilog=examples("sessions delete ses_3f9a"))
@_named
@yes_option
@json_option
@targeted
def delete(target: ServerTarget, name: str, yes: bool, as_json: bool) -> None:
    """Erase a session for good. Its workspace and its usage totals stay."""
    with target.connect() as client:
        session = find_session(client, name)
    place = f" in {short_path(session.workspace)}" if session.workspace else ""
    say(
        f"{short_id(session.id)}: {title_of(session)} ({session.status}{place}, last used {when(session.updated_at)})"
    )
    confirm("Erase it? This cannot be undone.", yes=yes)
    with target.connect() as client:
        deleted = client.delete_session(session.id)
    if as_json:
        print_json(deleted)
        return
    say("Deleted.")
    if deleted.forks:
        say(f"These forks still hold some of its text: {', '.join(map(short_id, deleted.forks))}.", "yellow")
    if deleted.agent_files:
        say(f"The agent keeps its own copy: {', '.join(deleted.agent_files)}", "yellow")
