"""`respool import` and `respool export`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import click
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from respool.cli.lookup import find_session, session_argument, short_id
from respool.cli.options import examples, json_option, targeted, yes_option
from respool.cli.output import (
    atomic_write,
    confirm,
    counted,
    err,
    one_line,
    print_json,
    say,
    short_path,
    write,
)
from respool.cli.target import ServerTarget
from respool.client import ApiError, Client
from respool.errors import InvalidRequest
from respool.text import clean
from respool.transcripts import discovery
from respool.transcripts.importer import Importer
from respool.transcripts.report import ImportReport
from respool.transcripts.sending import BOOKMARKS, ImportOptions, NoSuchRoute, Refused, Sender

_MAX_PRINTED = 50
# Indexing this many takes some seconds.
_MANY_ENTRIES = 20_000


@click.command(
    "import",
    epilog=examples("import", "import ~/.claude/projects", "import session.jsonl --workspace ~/project"),
)
@click.argument(
    "paths", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True, readable=False, path_type=Path)
)
@click.option(
    "-w",
    "--workspace",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder that the sessions work in. [default: for an export with snapshots, the current one]",
)
@click.option("--no-snapshots", is_flag=True, help="Leave out the files that an export carries.")
@click.option(
    "--restore-deleted", is_flag=True, help="Also bring back sessions that were imported and then deleted."
)
@yes_option
@json_option
@targeted
def import_(
    target: ServerTarget,
    paths: tuple[Path, ...],
    workspace: Path | None,
    no_snapshots: bool,
    restore_deleted: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Bring in the sessions of Claude Code, Codex, Hermes, OpenClaw, OpenCode or Pi, or an export of ours.

    Give files or folders, or nothing to be offered the usual ones. They are only read, and importing them again
    adds only what is new. No file in the workspace changes.
    """
    found = dict(each for path in paths or _offered(yes=yes) for each in discovery.files_under(path))
    sizes = {path: _size(path) for path in found if not discovery.is_side_file(path)}
    with target.reading() as client, _progress(sum(sizes.values())) as (advance, reach):
        named = _granted(target, client, workspace) if workspace else None
        current = cache(lambda: _granted(target, client, Path()))
        options = ImportOptions(named, with_snapshots=not no_snapshots, restores_deleted=restore_deleted)
        sender = Sender(partial(_send, client), current, options, ImportReport())
        importer = Importer(sender, advance, target.settings.data)
        done = dict(zip(sizes, accumulate(sizes.values()), strict=True))
        importer.import_files({path: found[path] for path in sizes}, lambda path: reach(done[path]))
    for path in filter(discovery.is_side_file, paths):
        importer.skip_side_file(path)
    report = importer.report
    if as_json:
        print_json(report.to_json())
    else:
        _print(report)
        _print_files(target, report)
    if not report.files:
        say("respool: Nothing there could be imported.")
        raise SystemExit(1)


@click.command(
    epilog=examples(
        "export ses_3f9a -o session.jsonl",
        "export --snapshots -o session.jsonl",
        "export --format markdown | less",
    )
)
@session_argument
@click.option(
    "--format",
    "kind",
    type=click.Choice(["jsonl", "markdown", "md"], case_sensitive=False),
    help="[default: by the file's name, or jsonl]",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file, instead of standard output.",
)
@click.option(
    "--snapshots",
    is_flag=True,
    help="Add the workspace's files, so that they can be rewound on another machine. Ignored files stay behind.",
)
@targeted
def export(
    target: ServerTarget, name: str | None, kind: str | None, output: Path | None, snapshots: bool
) -> None:
    """Write a session as JSONL, which `respool import` turns back into the same session, or as Markdown."""
    is_markdown = (kind or (output.suffix.lower()[1:] if output else "")) in ("markdown", "md")
    if is_markdown and snapshots:
        raise click.UsageError("Markdown cannot carry snapshots. Export as JSONL, or leave out --snapshots.")
    with target.connect() as client:
        session = find_session(client, name)
        if snapshots and not session.workspace:
            say("This session has no workspace, so there are no snapshots to carry.", "yellow")
        elif snapshots:
            say("Ignored files stay behind, and so does any file with the same content as one.", "dim")
        path = f"/api/sessions/{session.id}/export"
        query = {"format": "markdown" if is_markdown else "jsonl", "snapshots": snapshots or None}
        with client.stream("GET", path, params=query) as reply:
            if output:
                with atomic_write(output) as draft, draft.open("wb") as file:
                    file.writelines(reply.iter_bytes())
            elif sys.stdout.isatty():
                write(reply.read().decode())
            else:
                sys.stdout.buffer.writelines(reply.iter_bytes())


def _send(client: Client, route: str, body: dict[str, Any]) -> dict[str, Any]:
    try:
        return client.request("POST", route, json=body)
    except ApiError as error:
        if error.status in (400, 413):
            raise Refused(error.message) from None
        if route == BOOKMARKS and error.status in (404, 405):
            raise NoSuchRoute from None
        raise


def _granted(target: ServerTarget, client: Client, folder: Path) -> str:
    """A folder as the server should be told it. On another machine, a relative one starts at its first root."""
    target.grant(client, folder)
    return str(folder.absolute() if target.is_on_this_machine else folder)


def _offered(*, yes: bool) -> list[Path]:
    if not (places := discovery.usual_places(os.environ)):
        raise InvalidRequest("No agent's sessions are in the usual places. Name a file or a folder.")
    for agent, paths in places.items():
        say(f"{agent}: {', '.join(short_path(str(path)) for path in paths)}")
    confirm("Import these?", yes=yes)
    return [path for paths in places.values() for path in paths]


def _size(path: Path) -> int:
    with suppress(OSError):  # reading it says why
        return path.stat().st_size
    return 0


@contextmanager
def _progress(total: int) -> Iterator[tuple[Callable[[int], None], Callable[[int], None]]]:
    columns = ("Importing", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_interactive) as bar:
        task = bar.add_task("", total=total)
        yield (lambda size: bar.advance(task, size)), (lambda done: bar.update(task, completed=done))


def _print(report: ImportReport) -> None:
    for word, found in (("Skipped ", report.skipped), ("", report.problems)):
        for each in found[:_MAX_PRINTED]:
            place = clean(str(each.file)) + (f":{each.line}" if each.line else "")
            say(f"{word}{place}: {each.cause.rstrip('.')}.", "yellow")
        if len(found) > _MAX_PRINTED:
            say(f"There are {len(found) - _MAX_PRINTED:,} more like these. --json lists all.", "dim")
    if report.files:
        new = report.total("is_new")
        sessions = f"{counted(new, 'new session')}, {len(report.sessions) - new:,} known already"
        write(f"Read {counted(report.files, 'file')}: {sessions}.")
        write(
            f"Added {report.total('entries'):,} entries and {counted(report.total('calls'), 'row')} of usage."
        )
    if report.total("entries") > _MANY_ENTRIES:
        say("They are indexed afterwards, so the first search may take a while.", "dim")
    if report.driven:
        write(f"Left out {counted(report.driven, 'session')} that Respool itself ran or recorded.")
    if report.deleted:
        count = counted(len(report.deleted), "session")
        write(f"Left out {count} that had been deleted here. Unless erased, --restore-deleted brings back:")
        for session in [*report.deleted.values()][:_MAX_PRINTED]:
            write(f"  {one_line(session['title'] or 'Untitled')}")
        if len(report.deleted) > _MAX_PRINTED:
            say(f"There are {len(report.deleted) - _MAX_PRINTED:,} more. --json lists all.", "dim")


def _print_files(target: ServerTarget, report: ImportReport) -> None:
    if report.has_refused_snapshots:
        say("--no-snapshots imports the conversation alone.", "dim")
    for session in report.sessions.values():
        if workspace := session.get("workspace"):
            added = counted(session["snapshots"], "checkpoint")
            name = short_id(session["id"])
            write(f"Added the files of {added}. {name} works in {short_path(workspace)}.")
            fork = f"respool fork {name} CHECKPOINT --workspace NEW_FOLDER{target.flags}"
            say(f"No file there was changed. To get a checkpoint's files: {fork}", "dim")
