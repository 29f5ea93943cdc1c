"""The errors of the store."""

import shlex
from pathlib import Path

from respool.errors import RespoolError, SetupError, Unavailable


def how_to_recover(folder: Path | None = None) -> str:
    command = "respool recover" + (f" --data {shlex.quote(str(folder.absolute()))}" if folder else "")
    return (
        f"To restore a backup, run `{command} --from BACKUP_FOLDER`. "
        f"To go on with what is left, run `{command}`."
    )


class StorageUnavailable(Unavailable):
    """The disk is full or failing, or the database cannot be reached. Nothing was acknowledged."""

    CODE = "storage_unavailable"

    def __init__(self, cause: object) -> None:
        super().__init__(self.explain(cause), code=self.CODE)

    def explain(self, cause: object) -> str:
        return f"The data folder cannot be written ({cause}). Free some disk space, then try again."


class DatabaseLocked(StorageUnavailable):
    """Another program holds SQLite's write lock."""

    def explain(self, cause: object) -> str:
        return "Another program has locked the database. Close it, then try again."


class DatabaseUnavailable(StorageUnavailable):
    """PostgreSQL cannot be reached, or this node may no longer write to it."""

    def explain(self, cause: object) -> str:
        return f"The database is not available ({cause}). Try again soon."


class Damaged(RespoolError):
    """The database reports that its own file is corrupt."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"The database is damaged ({cause}). `respool doctor` says where, and how to restore a backup.",
            code="storage_damaged",
        )


class DataMissing(SetupError):
    """The database's files hold less than was written to them, so they are not opened."""

    def __init__(self, database: Path, cause: str) -> None:
        super().__init__(
            f"Data is missing from {database.parent}: {cause}. Nothing was changed. "
            f"{how_to_recover(database.parent)}",
            code="data_missing",
        )


class NoCaller(RuntimeError):
    """A fault of ours: the database was used without saying for whom."""

    def __init__(self) -> None:
        super().__init__("A transaction needs a caller. Use the handle that `acting_for` returns.")
