"""`respool gc`, `respool backup`, `respool recover` and `respool migrate`."""

import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from respool.cli.lookup import short_id
from respool.cli.options import config_option, examples, json_option, targeted, yes_option
from respool.cli.output import (
    atomic_write,
    busy,
    confirm,
    counted,
    one_line,
    print_json,
    print_result,
    print_table,
    say,
    table,
    write,
)
from respool.cli.target import ServerTarget
from respool.cli.terminal.previews import until_current
from respool.client.calls import given
from respool.config import load_settings
from respool.errors import SetupError
from respool.store.folder import DataFolder, FolderInUse, address_in, retry_while_busy
from respool.store.sqlite import losses, maintenance, recovery, witness
from respool.store.sqlite.database import opening
from respool.text import readable_size

_HARMLESS = ("unreferenced", "deleted")
_unserved_data_option = click.option(
    "--data", metavar="DIR", type=click.Path(path_type=Path), help="The data folder, with no server on it."
)


@click.command(epilog=examples("gc", "gc --max-bytes 2GB --enforce --dry-run"))
@click.option("--max-bytes", metavar="SIZE", help="A budget for this clean-up, such as 500MB or '2 GiB'.")
@click.option("--enforce", is_flag=True, help="Also remove history that is over a limit, oldest first.")
@click.option("--dry-run", is_flag=True, help="Change nothing, and list what would go and why.")
@yes_option
@json_option
@targeted
def gc(
    target: ServerTarget, max_bytes: str | None, enforce: bool, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Free disk space. Without --enforce, only deleted sessions and data that nothing refers to go."""

    def clean_up(**options: Any) -> dict[str, Any]:
        with target.connect() as client, busy("Cleaning up"):
            body = given(max_bytes=max_bytes, enforce=enforce, **options)
            return client.request("POST", "/api/gc", json=body)

    def ask_and_clean_up() -> dict[str, Any]:
        planned = clean_up(dry_run=True)
        if any(each["reason"] not in _HARMLESS for each in planned["removed"]):
            if not as_json:
                _print_cleanup(planned)
            confirm("Remove these for good?", yes=False)
        return clean_up(plan=planned.get("plan"))

    needs_asking = enforce and not (dry_run or yes)
    done = until_current(ask_and_clean_up) if needs_asking else clean_up(dry_run=dry_run)
    if as_json:
        print_json(done)
    else:
        _print_cleanup(done)
    if enforce and not dry_run and not done["budget_met"]:
        raise SystemExit(1)


@click.command(epilog=examples("backup ~/backups/respool-monday", "serve --data ~/backups/respool-monday"))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@json_option
@targeted
def backup(target: ServerTarget, folder: Path, as_json: bool) -> None:
    """Copy the data into a new FOLDER, as it is at one moment. A running server goes on meanwhile.

    The copy is a data folder. To restore it, serve it with --data, put it in the place of the old one,
    or use `respool recover --from`.
    """
    copy = folder / "respool.db"
    source = None if target.url or target.settings.database else target.settings.data / copy.name
    if source:
        _require_data(source, "back up")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise SetupError(f"{folder} is not empty. Name a new folder.")
    except OSError as error:
        raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from None
    with busy("Copying"), atomic_write(copy) as draft:
        if source:
            from respool.sessions.manage.doctor import require_sound

            maintenance.copy(source, draft)
            require_sound(draft)
        else:
            with (
                target.connect() as client,
                client.stream("GET", "/api/backup") as reply,
                draft.open("wb") as file,
            ):
                file.writelines(reply.iter_bytes())
    size = copy.stat().st_size
    body = {"path": str(folder.absolute()), "bytes": size}
    print_result(body, f"Copied {readable_size(size)} to {folder}.", as_json=as_json)


@click.command(epilog=examples("recover --from ~/backups/respool-monday", "recover"))
@click.option(
    "--from", "source", metavar="FOLDER", type=click.Path(path_type=Path), help="The backup to restore."
)
@click.option(
    "--aside",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder for the old files.  [default: one beside the data folder]",
)
@_unserved_data_option
@config_option
@yes_option
def recover(
    source: Path | None, aside: Path | None, data: Path | None, config: Path | None, yes: bool
) -> None:
    """Replace a damaged database with a backup or, without --from, with what can still be read of it.

    The old files are moved aside unchanged. The token and the worktrees stay.
    """
    settings = load_settings(config, data=data)
    if settings.database:
        raise SetupError("The data is in PostgreSQL, so restore it with PostgreSQL's own tools.")
    path = settings.data.resolve()
    aside = aside or path.with_name(f"{path.name}-damaged-{time.strftime('%Y%m%d-%H%M%S')}")
    if not source and not path.is_dir():
        raise SetupError(f"There is nothing to recover in {path}.")
    with closing(DataFolder(path)) as folder, recovery.draft_for(folder.database) as draft:
        with busy("Reading"):
            if source:
                recovery.copy_backup(source / folder.database.name, draft)
            else:
                recovery.salvage(folder.database, draft)
            sessions, entries = recovery.contents(draft)
        held = f"{counted(sessions, 'session')} and {entries:,} {'entry' if entries == 1 else 'entries'}"
        write(f"{'The backup' if source else 'What is left'} has {held}.")
        confirm(f"Go on with that, and move the old files to {aside}?", yes=yes)
        has_moved = recovery.replace(folder.database, draft, aside)
    write(f"Recovered. The old files are in {aside}." if has_moved else "Recovered.")
    say("Now run `respool doctor`, which lists anything that is still damaged.", "dim")


@click.command(epilog=examples("migrate --to postgresql://respool@db.example.com/respool"))
@click.option("--to", "url", metavar="URL", help="An empty database.  [default: the `database` setting]")
@_unserved_data_option
@config_option
@json_option
def migrate(url: str | None, data: Path | None, config: Path | None, as_json: bool) -> None:
    """Copy a data folder's SQLite store to PostgreSQL, whole or not at all. The folder keeps its own copy."""
    settings = load_settings(config, data=data, database=url)
    if settings.database is None:
        raise click.UsageError("Name the database with --to.")
    _require_data(settings.data / "respool.db", "move")
    from respool.store.opening import require_psycopg

    require_psycopg()
    from respool.store.postgres.from_sqlite import move

    with closing(DataFolder(settings.data)) as folder:
        counts = move(folder.database, settings.database.get_secret_value(), folder.node_name())
        witness.forget(folder.database)  # the folder's copy may now be deleted
    if as_json:
        print_json({"rows": counts})
    else:
        write(f"Moved {counted(counts['sessions'], 'session')}, in {counted(sum(counts.values()), 'row')}.")
        say("Now serve this folder with --database. Its workspaces belong to the node that does.", "dim")


def _require_data(database: Path, verb: str) -> None:
    """Refuse a folder that has lost data or never had any. Whoever keeps a folder open has checked it already."""
    folder = database.parent
    if folder.is_dir():
        for _ in retry_while_busy(folder, say):
            if address_in(folder):
                break
            with suppress(FolderInUse), closing(DataFolder(folder)), opening(database):
                losses.check(database)
                break
    if not database.exists():
        raise SetupError(f"There is nothing to {verb} in {folder}.")


def _print_cleanup(done: dict[str, Any]) -> None:
    rows = table("Would go" if done["dry_run"] else "Removed", "Session", "Why", "About")
    for each in done["removed"]:
        what = counted(each["checkpoints"], "checkpoint") if each["checkpoints"] else each["kind"]
        session = f"{short_id(each['session_id'] or '')} {one_line(each['title'] or '')[:40]}"
        rows.add_row(what, session, each["reason"], readable_size(each["bytes"]))
    if done["removed"]:
        print_table(rows)
    before, after = readable_size(done["bytes_before"]), readable_size(done["bytes_after"])
    write(
        f"The data folder takes {before}, and would take about {after}."
        if done["dry_run"]
        else f"The data folder took {before}, and takes {after}."
    )
    for warning in done["warnings"]:
        say(warning["message"], "yellow")
