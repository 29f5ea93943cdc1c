"""The data folder: its files, its token, and the locks by which servers and commands find each other.

The kernel holds every lock, so none outlives its process.
"""

import fcntl
import json
import os
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from respool import durability
from respool.errors import SetupError

# How long one command or server waits for another to let go of the folder.
PATIENCE_SECONDS = 30.0
_ANNOUNCE_WAIT_SECONDS = 3
_POLL_SECONDS = 0.05


class FolderInUse(SetupError):
    """Another process holds the data folder's lock."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"Another Respool is using {path}. Stop it, or use another --data folder.")


@dataclass(frozen=True, slots=True)
class Address:
    """Where a folder's server listens. `secret` proves that a caller can read the folder, and dies with the server."""

    url: str
    secret: str = field(repr=False)
    pid: int
    exits_when_idle: bool


class DataFolder:
    """The data folder, locked from construction until `close`, so that it has one writer at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "respool.db"
        self.token_file = path / "token"
        self._published = ExitStack()
        with _as_setup_error(path), ExitStack() as stack:
            if not _try_lock(stack.enter_context(_opened(path / "lock")), fcntl.LOCK_EX):
                raise FolderInUse(path)
            self._lock = stack.pop_all()

    def token(self) -> str:
        """The saved token, which is made on first use."""
        import secrets  # here, since agents' hooks load this module on every turn

        with _as_setup_error(self.path):
            return _read_saved(self.token_file) or _save(self.token_file, f"rsp_{secrets.token_urlsafe(32)}")

    def node_name(self) -> str:
        """Its name among the nodes of a shared database. It stays with the folder, as workspaces do."""
        file = self.path / "node"
        with _as_setup_error(self.path):
            return _read_saved(file) or _save(file, f"{socket.gethostname()}-{os.urandom(3).hex()}")

    def publish(self, address: Address) -> None:
        """The file has a lock of its own, so a dead server's address is not trusted once the folder is locked again."""
        file, draft = self.path / "address", self.path / "address.new"
        with _as_setup_error(self.path):
            handle = self._published.enter_context(_opened(draft, os.O_TRUNC))
            fcntl.flock(handle, fcntl.LOCK_EX)
            os.write(handle, json.dumps(asdict(address)).encode())
            draft.replace(file)
            self._published.callback(file.unlink, missing_ok=True)

    def withdraw(self) -> None:
        self._published.close()

    @contextmanager
    def if_unused(self) -> Iterator[bool]:
        """Whether no command is using the server. If so, none can begin to before the block ends."""
        with _opened(self.path / "visitors") as handle:
            yield _try_lock(handle, fcntl.LOCK_EX)

    def is_wanted(self) -> bool:
        """Whether `respool serve` is waiting for the folder."""
        with _opened(self.path / "wanted") as handle:
            return not _try_lock(handle, fcntl.LOCK_EX)

    def close(self) -> None:
        self.withdraw()
        self._lock.close()


def _read_saved(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace").strip() if file.exists() else ""


def _save(file: Path, line: str) -> str:
    draft = file.with_suffix(".new")
    with _opened(draft, os.O_TRUNC) as handle:
        os.write(handle, f"{line}\n".encode())
        durability.sync(handle)
    draft.replace(file)
    return line


def address_in(path: Path) -> Address | None:
    """The address of the server that is running on a folder."""
    with _as_setup_error(path):
        try:
            with (path / "address").open("rb") as file:
                if _try_lock(file.fileno(), fcntl.LOCK_SH):
                    return None
                saved = json.load(file)
        except (FileNotFoundError, NotADirectoryError):
            return None
    return Address(saved["url"], saved["secret"], saved["pid"], saved["exits_when_idle"])


@contextmanager
def wanting(path: Path) -> Iterator[None]:
    """Has a background server leave once it is idle, also if agents that it records are open."""
    with ExitStack() as stack:
        with _as_setup_error(path):
            fcntl.flock(stack.enter_context(_opened(path / "wanted")), fcntl.LOCK_SH)
        yield


@contextmanager
def keep_server_alive(path: Path) -> Iterator[None]:
    """Keeps the folder's server from exiting as idle."""
    with ExitStack() as stack:
        with _as_setup_error(path):
            fcntl.flock(stack.enter_context(_opened(path / "visitors")), fcntl.LOCK_SH)
        yield


class HookQueue:
    """The lock under which agents' hooks reach the server one at a time, so that their events arrive in order.

    A forked process shares it with its parent.
    """

    def __init__(self, path: Path) -> None:
        self._held = ExitStack()
        with _as_setup_error(path):
            self._handle = self._held.enter_context(_opened(path / "hooks.lock"))

    def try_enter(self) -> bool:
        return _try_lock(self._handle, fcntl.LOCK_EX)

    def leave(self) -> None:
        fcntl.flock(self._handle, fcntl.LOCK_UN)
        self._held.close()


def retry_while_busy(path: Path, say: Callable[[str], None]) -> Iterator[None]:
    """Yields each time that a busy folder is worth trying again, until the timeout."""
    began = time.monotonic()
    has_said = False
    while (waited := time.monotonic() - began) < PATIENCE_SECONDS:
        if waited > _ANNOUNCE_WAIT_SECONDS and not has_said:
            say(f"Waiting for another Respool to finish with {path}…")
            has_said = True
        yield
        time.sleep(_POLL_SECONDS)


def size_of(path: Path, *, but: Collection[Path] = ()) -> int:
    """The bytes of all the files under a folder. None is opened, and no link is followed."""
    size = 0
    for folder, _, names in os.walk(path):
        for file in (Path(folder, name) for name in names):
            with suppress(OSError):  # it may be gone already
                size += 0 if file in but else file.lstat().st_size
    return size


def _try_lock(handle: int, kind: int) -> bool:
    try:
        fcntl.flock(handle, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _opened(file: Path, flags: int = 0) -> Iterator[int]:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle = os.open(file, os.O_RDWR | os.O_CREAT | flags, 0o600)
    try:
        yield handle
    finally:
        os.close(handle)


@contextmanager
def _as_setup_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise SetupError(
            f"Cannot write to {path}: {reason}. Fix that, or use another --data folder."
        ) from error


def end_file(path: Path) -> Path:
    """Where the supervisor of a run's processes notes when it had to end them."""
    return path.absolute() / "last_end"


def read_last_end(path: Path) -> int:
    """The last moment at which a process of an earlier server is known to have lived, or 0."""
    try:
        return int(end_file(path).read_text())
    except (OSError, ValueError):
        return 0
