"""The data folder: its files, its token, and the lock that admits one server at a time."""

import fcntl
import os
import secrets
from pathlib import Path

from respool.errors import SetupError


class DataFolder:
    """Locked from construction until `close`. The kernel holds the lock, so it dies with the process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "respool.db"
        self.token_file = path / "token"
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = _open_private(path / "lock")
        except OSError as error:
            raise self._unusable(error) from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # SQLite would make the file readable by all. This is the only time that we open it ourselves:
            # closing a second handle later would drop SQLite's own locks.
            os.close(_open_private(self.database))
        except OSError as error:
            self.close()
            raise self._unusable(error) from error

    def token(self) -> str:
        """The saved token, which is made on first use."""
        try:
            saved = (
                self.token_file.read_text("utf-8-sig", "replace").strip() if self.token_file.exists() else ""
            )
            return saved or self._save_token(f"rsp_{secrets.token_urlsafe(32)}")
        except OSError as error:
            raise self._unusable(error) from error

    def close(self) -> None:
        os.close(self._lock)

    def _save_token(self, token: str) -> str:
        draft = self.token_file.with_suffix(".new")
        with os.fdopen(_open_private(draft, os.O_TRUNC), "w") as file:
            file.write(token + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.token_file)
        return token

    def _unusable(self, error: OSError) -> SetupError:
        if isinstance(error, BlockingIOError):
            return SetupError(f"Another Respool is using {self.path}. Stop it, or use another --data folder.")
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        return SetupError(f"Cannot write to {self.path}: {reason}. Fix that, or use another --data folder.")


def _open_private(path: Path, flags: int = 0) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600)
