"""Sets aside what a command has added to a git folder that would lead the user's own git to other settings.

A mount protects only what exists. What is new can only be looked at afterwards.
"""

import logging
import os
import re
import secrets
import stat
import threading
from contextlib import suppress
from pathlib import Path

from respool.processes.sandbox import git_folders
from respool.safe_paths import open_real
from respool.text import clean

log = logging.getLogger(__name__)

WARNING = "sandbox_git_set_aside"

# What git itself writes for a clone or a sparse checkout, and who commits. None of it names a program.
_PLAIN_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)"
    r"|core\.sparsecheckout(cone)?|index\.sparse|extensions\.(objectformat|refstorage|worktreeconfig)"
    r"|remote\.(url|fetch|promisor|partialclonefilter)|branch\.(remote|merge)|submodule\.(url|active)"
    r"|user\.(name|email)"
)
# Less than git's own syntax, so that both read a line the same way.
_LINE = re.compile(r'\[(?P<section>\w+)( "[^"\\]*")?\]|\s*(?P<key>\w+) = (?P<value>[^"\\#;\r]*)|')
_MAX_CONFIG_BYTES = 2**16
_MAX_NAMED = 5


class GitGuard:
    """Made before a command starts, for the repository at `top`. All of it blocks."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._shared = git_folders.shared_by(top)
        self._before = self._entries()
        self._unreported: list[str] = []
        self._lock = threading.Lock()

    def check(self) -> None:
        """It renames and never deletes, since the user may have made the file meanwhile."""
        with self._lock:
            for path, _ in sorted(self._entries() - self._before):
                if not self._is_harmless(path):
                    self._unreported.append(_set_aside(path))
                    log.warning("A git folder changed under a sandboxed command: %r", self._unreported[-1])

    def report(self) -> str | None:
        """Check, and say what has been set aside since the last report."""
        self.check()
        with self._lock:
            done, self._unreported = self._unreported, []
        if not done:
            return None
        more = f"; and {len(done) - _MAX_NAMED} more" if len(done) > _MAX_NAMED else ""
        return clean(
            "Files that could make git run programs appeared while a sandboxed command ran: "
            f"{'; '.join(done[:_MAX_NAMED])}{more}. The user can rename back any that are their own."
        )

    def _entries(self) -> set[tuple[Path, str]]:
        """Each with where it really is: no mount holds a link, so one may be replaced."""
        paths = git_folders.settings_in(self._shared) if self._shared else []
        return {(each, os.path.realpath(each)) for each in paths}

    def _is_harmless(self, path: Path) -> bool:
        with suppress(OSError):
            if path.is_symlink():
                return False
            if path.name == "hooks":
                return all(each.suffix == ".sample" for each in path.iterdir())
            if path.name == "commondir":
                is_worktree = path.parents[1].name == "worktrees" and (path.parents[2] / "HEAD").exists()
                return is_worktree and _start_of(path) == "../..\n"
            return path.name == "gitdir" or self._has_plain_settings(path)
        return not os.path.lexists(path)

    def _has_plain_settings(self, config: Path) -> bool:
        text = _start_of(config)
        section = ""
        for line in map(_LINE.fullmatch, text.split("\n")):
            if line is None or "\0" in line[0]:
                return False
            section = line["section"] or section
            name = f"{section}.{line['key']}".lower()
            if name == "core.worktree":
                folder = Path(os.path.realpath(config.parent / line["value"]))
                if not folder.is_relative_to(self._top) or ".git" in folder.relative_to(self._top).parts:
                    return False
            elif line["key"] and not _PLAIN_SETTING.fullmatch(name):
                return False
        return len(text) < _MAX_CONFIG_BYTES


def _start_of(path: Path) -> str:
    """One character for each byte. Raises `OSError` for anything but a file."""
    with os.fdopen(open_real(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(f"{path} is no file")
        return file.read(_MAX_CONFIG_BYTES).decode("ascii", "surrogateescape")


def _set_aside(path: Path) -> str:
    """Returns what became of it."""
    name = f"{path.name}{git_folders.SET_ASIDE}{secrets.token_hex(4)}"
    try:
        folder = open_real(path.parent)
        try:
            # The command may have closed the folder to writing.
            os.chmod(".", os.fstat(folder).st_mode | stat.S_IWUSR, dir_fd=folder)
            os.rename(path.name, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            os.close(folder)
    except OSError as error:
        return f"{path} could not be set aside ({error.strerror}), so look at it before running git"
    return f"{path} was renamed to {name}"
