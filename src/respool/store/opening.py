"""Opens the database that the settings name."""

from importlib.util import find_spec

from respool.config import Settings
from respool.errors import SetupError, how_to_install
from respool.store.db.database import Database
from respool.store.folder import DataFolder
from respool.store.sqlite.database import SqliteDatabase


def open_database(settings: Settings, folder: DataFolder, token: str | None) -> Database:
    """`token` is the one that all nodes must share, or None for a server that only a command uses."""
    if settings.database is None:
        return SqliteDatabase(folder.database)
    require_psycopg()
    from respool.store.postgres.database import PostgresDatabase

    return PostgresDatabase(settings.database.get_secret_value(), folder.node_name(), token)


def require_psycopg() -> None:
    if not find_spec("psycopg"):
        raise SetupError(f"PostgreSQL needs Respool's `postgres` extra. {how_to_install('postgres')}")
