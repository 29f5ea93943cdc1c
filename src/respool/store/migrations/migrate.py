"""Brings a database to this version's format. The format's number is that of its last migration."""

import re
from collections.abc import Sequence
from importlib import resources

from respool import __version__
from respool.errors import SetupError
from respool.history.ids import now
from respool.store.db.transaction import Transaction

_CREATE_LOG = """
CREATE TABLE IF NOT EXISTS migrations (
    format INTEGER PRIMARY KEY, respool_version TEXT NOT NULL, applied_at BIGINT NOT NULL
)"""

_ONLY_FOR = re.compile(r"\A\s*@(sqlite|postgres)\b")


def bundled_scripts() -> list[str]:
    files = sorted(resources.files("respool.store.migrations").iterdir(), key=lambda file: file.name)
    return [file.read_text() for file in files if file.name.endswith(".sql")]


def format_of(tx: Transaction) -> tuple[int, str]:
    """The database's format, which is 0 while it is empty, and the version that gave it that."""
    tx.run(_CREATE_LOG)
    latest = tx.row("SELECT format, respool_version FROM migrations ORDER BY format DESC LIMIT 1")
    return latest or (0, __version__)


def migrate(tx: Transaction, scripts: Sequence[str], types: dict[str, str]) -> None:
    """Apply the scripts that the database has not seen: all of them or, if one fails, none."""
    current, written_by = format_of(tx)
    if current > len(scripts):
        raise SetupError(
            f"The data is in format {current}, written by Respool {written_by}, and Respool {__version__} "
            f"reads up to format {len(scripts)}. Upgrade Respool, or use another --data folder."
        )
    for number, script in enumerate(scripts[current:], start=current + 1):
        for statement in _statements(script):
            marked = _ONLY_FOR.match(statement)
            if marked is None or marked[1] == tx.dialect:
                tx.run(_ONLY_FOR.sub("", statement).format_map(types))
        tx.run("INSERT INTO migrations VALUES (?, ?, ?)", number, __version__, now())


def _statements(script: str) -> list[str]:
    return [statement for statement in re.sub(r"--.*", "", script).split(";") if statement.strip()]
