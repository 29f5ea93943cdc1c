"""A sandbox as a set of rules on paths. It shows what programs need, and nothing else exists in it."""

import os
import resource
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate
from pathlib import Path

from respool.config.tools import SandboxSettings
from respool.errors import Conflict
from respool.processes.sandbox import git_folders
from respool.safe_paths import real_folder

TEMP = Path("/tmp")

# The last is often a link into /run, where the host's sockets are.
_SYSTEM = """/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /sys /nix /snap /run/current-system /home/linuxbrew
    /etc/resolv.conf"""
_TOOLCHAINS = """.asdf .bun .cargo .config/git .config/mise .deno .dotnet .gem .ghcup .gitconfig .gitignore_global
    .local/bin .local/lib .local/pipx .local/share/fnm .local/share/mise .local/share/pipx .local/share/pnpm
    .local/share/uv .local/share/virtualenvs .nix-profile .npm-global .nvm .pyenv .rbenv .rustup .rvm .sdkman
    .virtualenvs .volta anaconda3 go micromamba miniconda3 miniforge3"""
# For where a folder around them is shown, such as a workspace that is the home folder.
_CREDENTIALS = """.aws .azure .cargo/credentials .cargo/credentials.toml .claude .claude.json .codex .config/gcloud
    .config/gh .config/git/credentials .config/op .config/respool .docker .gem/credentials .git-credentials .gnupg .kube
    .local/share/keyrings .local/share/opencode .local/share/uv/credentials .mozilla .netrc .npmrc .password-store
    .pgpass .pi .pypirc .ssh .terraform.d .vault-token"""
_SYSTEM_CREDENTIALS = "/etc/shadow /etc/gshadow /etc/ssl/private /etc/respool"
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "lib/node_modules")
_CACHES = {"XDG_CACHE_HOME": ".cache", "npm_config_cache": ".npm"}


class SandboxUnavailable(Conflict):
    """A sandbox was asked for, and this machine cannot give one."""

    def __init__(self, why: str) -> None:
        super().__init__(
            f"This session asks for a sandbox, and there can be none: {why}", code="sandbox_unavailable"
        )
        self.why = why


class Access(Enum):
    NONE = "none"
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True, slots=True)
class View:
    """What a command sees. Of the `rules`, whose paths are real, the nearest above a path decides.

    `links` are the symbolic links on the way to those paths. `stand_ins` are seen in place of hidden folders.
    """

    rules: dict[Path, Access] = field(default_factory=dict)
    links: dict[Path, Path] = field(default_factory=dict)
    stand_ins: dict[Path, Path] = field(default_factory=dict)

    def access(self, path: Path) -> Access:
        return next((self.rules[each] for each in (path, *path.parents) if each in self.rules), Access.NONE)

    def show(self, path: Path, access: Access) -> None:
        """A path that does not exist is passed over."""
        real = Path(os.path.realpath(path))
        if real.exists():
            self.rules[real] = access
            self.links.update(_links_on(path))


@dataclass(frozen=True, slots=True)
class Sandbox:
    """One session's sandbox. `temp` is its own `/tmp`, which its commands share.

    `secrets` are the server's, and `others` the folders of other workspaces. `repository` is the top of the git
    repository around the workspace, if that may be seen. `read` and `write` are what an agent needs besides.
    `stand_ins` pair a folder of the agent's with the writable one that it sees there.
    """

    workspace: Path
    temp: Path
    settings: SandboxSettings
    is_offline: bool = False
    secrets: tuple[Path, ...] = ()
    others: tuple[Path, ...] = ()
    repository: Path | None = None
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    stand_ins: tuple[tuple[Path, Path], ...] = ()

    @property
    def top(self) -> Path:
        """Where its repository's `.git` is, if it has one."""
        return self.repository or self.workspace

    def can_change(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (self.workspace, *self.settings.write, *self.write)))

    def view(self, environment: Mapping[str, str]) -> View:
        """As the disk is now, for a command with this `HOME` and `PATH`. This blocks."""
        home = Path(os.path.realpath(_home(environment)))
        view = View(links=_links_on(_home(environment)))
        tools = [*map(Path, _SYSTEM.split()), *(home / each for each in _TOOLCHAINS.split())]
        for path in (*tools, *self._programs(environment, home)):
            if os.path.lexists(path) and not self.can_change(path) and self._can_follow(path):
                view.show(path, Access.READ)
        if self.repository:
            view.rules[self.repository] = Access.READ
        _hide(view, (each for each in self.others if not self._is_around_ours(each, view)))
        view.rules[self.workspace] = Access.WRITE
        writable, protected = git_folders.of(self.top)
        view.rules.update(dict.fromkeys(writable, Access.WRITE))
        for paths, access in ((self.settings.read, Access.READ), (self.settings.write, Access.WRITE)):
            for path in filter(self._can_follow, paths):
                view.show(path, access)
        credentials = [
            *(home / each for each in _CREDENTIALS.split()),
            *map(Path, _SYSTEM_CREDENTIALS.split()),
        ]
        listed = [*self.settings.read, *self.settings.write]
        listed += [_in_real_parent(each) for each in listed]
        _hide(view, (each for each in credentials if each not in listed))
        for folder, stand_in in self.stand_ins:
            view.show(folder, Access.NONE)
            view.stand_ins[Path(os.path.realpath(folder))] = stand_in
        for needed, access in ((self.read, Access.READ), (self.write, Access.WRITE)):
            for path in needed:
                view.show(path, access)
        view.rules.update(dict.fromkeys(protected, Access.READ))
        _hide(view, self.secrets)
        _keep_from_pruning(view, writable)
        return view

    def variables(self, environment: Mapping[str, str], temp: Path = TEMP) -> dict[str, str]:
        """`environment`, with the private temporary folder, and the caches that move there."""
        moved = {name: str(temp / _CACHES[name]) for name in self._moved_caches(environment)}
        return {**environment, **moved, "TMPDIR": str(temp)}

    def make_folders(self, environment: Mapping[str, str]) -> None:
        """Make the writable folders that are missing, and link a cache that moves to its listed parts. This blocks."""
        for path in filter(self._can_follow, self.settings.write):
            with suppress(OSError), real_folder(Path(os.path.realpath(path)), makes_folders=True):
                pass
        for name, cache in self._moved_caches(environment).items():
            for part in (*self.settings.write, *self.settings.read):
                if cache in part.parents and os.path.exists(part):  # noqa: PTH110 - it never raises
                    link = self.temp / _CACHES[name] / part.relative_to(cache)
                    with suppress(OSError), real_folder(link.parent, makes_folders=True) as folder:
                        os.symlink(part, link.name, dir_fd=folder)

    def _moved_caches(self, environment: Mapping[str, str]) -> dict[str, Path]:
        """The caches that are not listed as a whole, each by its variable."""
        usual = {name: Path(environment.get(name) or _home(environment) / _CACHES[name]) for name in _CACHES}
        kept = (*self.settings.write, *dict(self.stand_ins))
        return {name: cache for name, cache in usual.items() if not any(map(cache.is_relative_to, kept))}

    def _programs(self, environment: Mapping[str, str], home: Path) -> Iterable[Path]:
        """The folders of `PATH`, each with its virtual environment if it is in one, and our own Python."""
        too_much = (home, TEMP, self.workspace, *self.others)
        for name in (*environment.get("PATH", "").split(os.pathsep), sys.prefix, sys.base_prefix):
            folder = Path(name)
            if not folder.is_absolute():
                continue
            is_environment = any(os.path.exists(folder.parent / mark) for mark in _ENVIRONMENT_MARKS)  # noqa: PTH110
            if is_environment and Path(os.path.realpath(folder.parent)) != home / ".local":
                folder = folder.parent
            real = Path(os.path.realpath(folder))
            if not (self.can_change(real) or any(each.is_relative_to(real) for each in too_much)):
                yield folder

    def _can_follow(self, path: Path) -> bool:
        """Not if a command could have made a link on the way, to be shown more."""
        folders = [link.parent for link in _links_on(path)]
        writable = map(os.path.realpath, (self.workspace, *self.settings.write, *self.write))
        return not folders or not any(folder.is_relative_to(each) for each in writable for folder in folders)

    def _is_around_ours(self, folder: Path, view: View) -> bool:
        """Such a folder, like a root of `/usr` or the repository's top, must not hide what we have just shown."""
        return folder in view.rules or bool(self.repository and self.workspace.is_relative_to(folder))


def capped(limit: int, kind: int) -> int:
    """A limit on a resource, or the server's own if that is lower: no child may raise it."""
    own = resource.getrlimit(kind)[1]
    return limit if own == resource.RLIM_INFINITY else min(limit, own)


def _hide(view: View, paths: Iterable[Path]) -> None:
    for path in paths:
        real = Path(os.path.realpath(path))
        if view.access(real) is not Access.NONE and real.exists():
            view.rules[real] = Access.NONE


def _keep_from_pruning(view: View, repositories: Iterable[Path]) -> None:
    """Git prunes a worktree whose `.git` it cannot find. A hidden file is there, and cannot be read."""
    for shared in repositories:
        for marker in git_folders.worktree_markers(shared):
            if view.access(marker) is Access.NONE:
                view.rules[marker] = Access.NONE


def _home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())


def _in_real_parent(path: Path | str) -> Path:
    parent, name = os.path.split(path)
    return Path(os.path.realpath(parent), name)


def _links_on(path: Path) -> dict[Path, Path]:
    """Each symbolic link on the way to a path, with where it leads in the end."""
    links: dict[Path, Path] = {}
    ways = [path]
    for way in ways:
        for link in map(_in_real_parent, filter(os.path.islink, accumulate(way.parts, os.path.join))):
            with suppress(OSError):  # it has just gone
                if link not in links:
                    ways.append(link.parent / link.readlink())
                    links[link] = Path(os.path.realpath(link))
    return links
