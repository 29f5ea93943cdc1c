"""The folder that a sandboxed agent takes for its own. All of this blocks.

Agents keep locks, caches and logs beside their settings, so that folder must be writable. Hooks and plugins that a
turn put into the real one would later run outside the sandbox. Nothing in the stand-in is trusted.
"""

import fcntl
import os
import shutil
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import orjson

from respool import durability
from respool.agents.external.needs import Needs, made
from respool.safe_json import JsonObject, parse_object
from respool.safe_paths import open_real

_PARENT = ".respool-sandboxes"
_YOUNG_SECONDS = 60
_MAX_LOGIN_BYTES = 2**20
# A login's other fields may name a command, or a server to take settings from.
_TOKENS = {
    *("access", "refresh", "expires", "accessToken", "refreshToken", "expiresAt"),
    *("access_token", "refresh_token", "id_token", "last_refresh", "expiry_date"),
}


class StandIn:
    """Lasts as long as one process. `folders` has the stand-in for each real folder."""

    def __init__(self, needs: Needs) -> None:
        self._needs = needs
        self._logins: dict[str, JsonObject] = {}
        self._lock = threading.Lock()
        self._odd_before = _odd_files(needs.write)
        with ExitStack() as stack:
            self.path = _new_folder(made(needs.folder / _PARENT), stack)
            self.folders = {needs.folder: self.path}
            self.folders |= {each: _new_folder(self.path.parent, stack) for each in needs.more_folders}
            if needs.transcripts:
                needs.transcripts.bring(self.path)
            for name, content in needs.copies.items():
                (self.path / name).write_bytes(content)
            for name, target in needs.links.items():
                made((self.path / name).parent)
                (self.path / name).symlink_to(target)
            for name in needs.logins:
                self._sync_login(name)
            self._stack = stack.pop_all()

    def sync(self) -> None:
        with self._lock:
            for name in self._needs.logins:
                self._sync_login(name)
            if self._needs.transcripts:
                self._needs.transcripts.keep(self.path)

    def close(self) -> None:
        """Call this once the process has gone, and after a last `sync`."""
        with self._lock, self._stack:
            for planted in _odd_files(self._needs.write) - self._odd_before:
                with suppress(OSError), ExitStack() as opened:
                    parent = open_real(planted.parent)
                    opened.callback(os.close, parent)
                    os.unlink(planted.name, dir_fd=parent)

    def _sync_login(self, name: str) -> None:
        """A refresh token works only once, so whichever side renews it, the other must get the new one."""
        real = Path(os.path.realpath(self._needs.folder / name))
        outside = _login_in(real)
        if outside is None:
            return
        if outside != self._logins.get(name):
            _write(self.path / name, outside)
            self._logins[name] = outside
        elif (renewed := _with_tokens(outside, _login_in(self.path / name))) != outside:
            _write(real, renewed)
            self._logins[name] = renewed


def _new_folder(parent: Path, stack: ExitStack) -> Path:
    """It is locked while in use. One that is not was left by a crash."""
    for old in parent.iterdir():
        with suppress(OSError), ExitStack() as held:
            if time.time() - old.stat().st_mtime > _YOUNG_SECONDS:
                _hold(old, held)
                shutil.rmtree(old)
    folder = Path(os.path.realpath(tempfile.mkdtemp(dir=parent)))
    _hold(folder, stack)
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _hold(folder: Path, stack: ExitStack) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _login_in(file: Path) -> JsonObject | None:
    with suppress(OSError), os.fdopen(open_real(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as opened:
        return parse_object((opened.read(_MAX_LOGIN_BYTES) or b"").decode(errors="replace"))
    return None


def _with_tokens(known: JsonObject, offered: object) -> JsonObject:
    if not isinstance(offered, dict):
        return known
    merged = dict(known)
    for name, value in known.items():
        if isinstance(value, dict):
            merged[name] = _with_tokens(value, offered.get(name))
        elif name in _TOKENS and isinstance(offered.get(name), str | int | float):
            merged[name] = offered[name]
    return merged


def _write(file: Path, login: JsonObject) -> None:
    descriptor, name = tempfile.mkstemp(dir=file.parent)
    with os.fdopen(descriptor, "wb") as opened:
        opened.write(orjson.dumps(login, option=orjson.OPT_INDENT_2))
        opened.flush()
        durability.sync(descriptor)
    Path(name).replace(file)


def _odd_files(folders: list[Path]) -> set[Path]:
    """Links, pipes and the like. The agent would follow one among its transcripts when it next runs outside."""
    found = set()
    for folder in folders:
        for parent, subfolders, files in os.walk(folder):
            paths = (Path(parent, name) for name in (*subfolders, *files))
            found |= {each for each in paths if each.is_symlink() or not (each.is_file() or each.is_dir())}
    return found
