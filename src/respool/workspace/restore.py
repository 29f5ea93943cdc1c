"""Makes moves on disk. Each looks at what is there first, so that any part of them can be run again or reversed."""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from respool import durability
from respool.config.settings import Settings
from respool.errors import Conflict
from respool.store.tables.snapshots import Gone
from respool.workspace import trees
from respool.workspace.blocking_store import BlockingStore
from respool.workspace.changes import FileNode, Kind, Move, inverse, is_folder, shown, split
from respool.workspace.disk import Blocked, Disk, is_locked, open_disk
from respool.workspace.preflight import refusal
from respool.workspace.reader import closing_fd, lstat

_NEW_FILE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Restore:
    """Applies moves to an open workspace."""

    def __init__(
        self, disk: Disk, read_blob: Callable[[str, bytes], bytes], *, is_durable: bool = True
    ) -> None:
        self._disk, self._read_blob, self._is_durable = disk, read_blob, is_durable
        self._left_alone: set[str] = set()

    def run(self, moves: Sequence[Move]) -> list[str]:
        """Make the moves. Returns the paths left alone, because they hold something that no move knows of."""
        moves = sorted(moves, key=lambda move: move.path)  # a folder sorts before what is in it
        modes = _folder_modes(moves)
        moved = {move.path for move in moves}
        parents = {split(move.path)[0] for move in moves}
        for path in sorted(parents & modes.keys()):
            with _attempt(path), self._disk.folder(path) as fd:
                _unlock(fd)
        # What is only renamed waits in the top folder meanwhile, so that the folders around it can come and go.
        for move in reversed(moves):
            if move.current and move.current.identity:
                self._set_aside(move.path, move.current)
        moves = [
            replace(move, current=None) if move.current and move.current.identity else move for move in moves
        ]
        # All removals come first: where letter case does not count, they free names for what follows.
        for move in reversed(moves):
            self._take_away(move, moved)
        for move in moves:
            if move.target and move.target.identity:
                self._bring_in(move.path, move.target)
            elif move.target:
                self._put(move, move.target)
        self._finish_folders(sorted(parents | modes.keys(), reverse=True), modes)
        return sorted(self._left_alone)

    def _finish_folders(self, paths: list[str], modes: dict[str, int]) -> None:
        """Set their modes and sync them. Each drive is flushed once at the end, and not for every file."""
        drives: set[int] = set()
        with ExitStack() as at_the_end:
            for path in paths:
                with _attempt(path), self._disk.folder(path) as fd:
                    self._set_mode_and_sync(fd, modes.get(path))
                    drive = os.fstat(fd).st_dev
                    if self._is_durable and drive not in drives:
                        drives.add(drive)
                        kept_open = at_the_end.enter_context(closing_fd(os.dup(fd)))
                        at_the_end.callback(durability.flush_drive, kept_open)

    def _is_at(self, path: str, node: FileNode) -> bool:
        probe = self._disk.probe(path, node.reason)
        return probe is not None and probe.node.identity == node.identity

    def _set_aside(self, path: str, node: FileNode) -> None:
        if self._is_at(path, node):
            self._rename(path, _waiting_name(node), blamed=path)

    def _bring_in(self, path: str, node: FileNode) -> None:
        if self._is_at(_waiting_name(node), node) and self._disk.probe(path) is None:
            self._rename(_waiting_name(node), path, blamed=path)
        if not self._is_at(path, node):
            self._left_alone.add(path)

    def _rename(self, old: str, new: str, *, blamed: str) -> None:
        (old_folder, old_name), (new_folder, new_name) = split(old), split(new)
        with (
            _attempt(blamed),
            self._disk.folder(old_folder) as source,
            self._disk.folder(new_folder) as target,
        ):
            os.rename(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)
            self._disk.note(old, exists=False)
            self._disk.note(new, exists=True)

    def _take_away(self, move: Move, moved: set[str]) -> None:
        with _attempt(move.path):
            try:
                with self._disk.folder(split(move.path)[0]) as fd:
                    self._clear(fd, move)
            except Blocked as blocked:
                if blocked.reason and blocked.path not in moved:
                    self._left_alone.add(move.path)

    def _clear(self, fd: int, move: Move) -> None:
        """Remove what a crash left, and what cannot simply be replaced by the target."""
        if lstat(fd, _temporary_name(move.path)):
            os.unlink(_temporary_name(move.path), dir_fd=fd)
        is_written_over = move.target and not move.target.identity
        if move.current is None or (is_written_over and is_folder(move.current) == is_folder(move.target)):
            return
        if move.target and move.target.identity and self._is_at(move.path, move.target):
            return
        found = self._disk.read(fd, move.path)[0]
        if found is None or _matches(found, move.target):
            return
        if _matches(found, move.current) and _remove(fd, split(move.path)[1], found):
            self._disk.note(move.path, exists=False)
        else:
            self._left_alone.add(move.path)

    def _put(self, move: Move, target: FileNode) -> None:
        folder, name = split(move.path)
        self._left_alone.add(move.path)
        with _attempt(move.path), self._disk.folder(folder) as fd:
            found = self._disk.read(fd, move.path)[0]
            if not _matches(found, target):
                replaced = lstat(fd, name)
                if replaced and (is_folder(found) or is_folder(target) or not _matches(found, move.current)):
                    return
                self._make(fd, move.path, target, replaced)
                self._disk.note(move.path, exists=True)
            self._left_alone.discard(move.path)

    def _make(self, fd: int, path: str, target: FileNode, replaced: os.stat_result | None) -> None:
        name, temporary = split(path)[1], _temporary_name(path)
        if target.kind is Kind.FOLDER:
            os.mkdir(name, stat.S_IRWXU, dir_fd=fd)
            return
        data = self._read_blob(path, target.hash)
        try:
            if target.kind is Kind.LINK:
                os.symlink(data, temporary, dir_fd=fd)
            else:
                with closing_fd(os.open(temporary, _NEW_FILE_FLAGS, 0o600, dir_fd=fd)) as file:
                    _fill(file, data, replaced or os.fstat(fd))
                    self._set_mode_and_sync(file, target.mode)
            os.rename(temporary, name, src_dir_fd=fd, dst_dir_fd=fd)
        except OSError:
            with suppress(OSError):
                os.unlink(temporary, dir_fd=fd)
            raise

    def _set_mode_and_sync(self, fd: int, mode: int | None) -> None:
        if mode is not None and stat.S_IMODE(os.fstat(fd).st_mode) != mode:
            os.fchmod(fd, mode)
        if self._is_durable:
            os.fsync(fd)


@contextmanager
def _attempt(path: str) -> Iterator[None]:
    """Work in a folder that need not be there, and name the path if the disk refuses."""
    try:
        with suppress(Blocked):
            yield
    except OSError as error:
        raise refusal(path or ".", str(error.strerror), "restore_failed") from error


def _folder_modes(moves: Sequence[Move]) -> dict[str, int]:
    """The mode to leave on each folder that is moved or unlocked, if it is there in the end."""
    modes = {split(move.path)[0]: move.locked_mode for move in moves if move.locked_mode is not None}
    for move in moves:
        for node in (move.current, move.target):
            if node and is_folder(node):
                modes[move.path] = node.mode
    return modes


def _matches(found: FileNode | None, wanted: FileNode | None) -> bool:
    """Folders' modes are in flux until the end, so any folder passes for any other."""
    if found is None or found.reason:
        return False
    return found == wanted or (is_folder(found) and is_folder(wanted))


def _temporary_name(path: str) -> str:
    """The same for every attempt at a path, so that the next one finds what a crash left."""
    return f".respool-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}.tmp"


def _waiting_name(node: FileNode) -> str:
    return f".respool-{node.identity.hex()}.moving"


def _unlock(fd: int) -> None:
    mode = stat.S_IMODE(os.fstat(fd).st_mode)
    if is_locked(mode):
        with suppress(PermissionError):  # it is someone else's, and may let us in as it is
            os.fchmod(fd, mode | stat.S_IRWXU)


def _remove(fd: int, name: str, node: FileNode) -> bool:
    remove = os.rmdir if is_folder(node) else os.unlink
    try:
        remove(name, dir_fd=fd)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


def _fill(file: int, data: bytes, owner: os.stat_result) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
    with suppress(OSError):  # only root may give a file away, and root must not take it from its user
        os.fchown(file, owner.st_uid, owner.st_gid)


def export(store: BlockingStore, settings: Settings, snapshot_id: int, folder: Path) -> None:
    """Write a snapshot into a folder of its own. If that fails, the folder is left empty."""
    delta = store.read(lambda tx: trees.compare(tx, None, snapshot_id))
    moves = [Move(*change) for change in delta.changes]
    _make_empty(folder)
    with open_disk(folder, settings) as disk:
        try:
            # Like a checkout, a copy is not worth a wait for the disk after every file.
            if taken := Restore(disk, store.content, is_durable=False).run(moves):
                raise refusal(taken[0], "its name is taken", "path_blocked")
        except (Conflict, Gone):
            Restore(disk, store.content, is_durable=False).run(inverse(moves))
            raise


def _make_empty(folder: Path) -> None:
    name = shown(str(folder))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise Conflict(f"{name} is not empty. Choose a new or empty folder.", code="folder_not_empty")
    except OSError as error:
        raise Conflict(f"Cannot make the folder {name}: {error.strerror}.", code="path_unwritable") from error
