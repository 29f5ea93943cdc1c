"""`respool migrate`."""

from contextlib import closing
from pathlib import Path

import click

from respool.cli.options import config_option, examples, json_option
from respool.cli.output import counted, print_json, say, write
from respool.config import load_settings
from respool.errors import SetupError
from respool.store.folder import DataFolder
from respool.store.opening import require_psycopg


@click.command(epilog=examples("migrate --to postgresql://respool@db.example.com/respool"))
@click.option("--to", "url", metavar="URL", help="An empty database.  [default: the `database` setting]")
@click.option(
    "--data", metavar="DIR", type=click.Path(path_type=Path), help="The data folder, with no server on it."
)
@config_option
@json_option
def migrate(url: str | None, data: Path | None, config: Path | None, as_json: bool) -> None:
    """Copy a data folder's SQLite store to PostgreSQL, whole or not at all. The folder keeps its own copy."""
    settings = load_settings(config, data=data, database=url)
    if settings.database is None:
        raise click.UsageError("Name the database with --to.")
    if not (settings.data / "respool.db").exists():
        raise SetupError(f"There is nothing to move in {settings.data}.")
    require_psycopg()
    from respool.store.postgres.from_sqlite import move

    with closing(DataFolder(settings.data)) as folder:
        counts = move(folder.database, settings.database.get_secret_value(), folder.node_name())
    if as_json:
        print_json({"rows": counts})
    else:
        write(f"Moved {counted(counts['sessions'], 'session')}, in {counted(sum(counts.values()), 'row')}.")
        say("Now serve this folder with --database. Its workspaces belong to the node that does.", "dim")
