"""A sandbox as a set of rules on paths. It shows what programs need, and nothing else exists in it."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from respool.config.tools import SandboxSettings
from respool.errors import Conflict
from respool.processes.sandbox import git_folders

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

    `links` lead from the names that programs use to those paths. `stand_ins` are seen in place of hidden folders.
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
            if real != path:
                self.links[path] = real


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

    def can_change(self, path: Path) -> bool:
        return any(map(path.is_relative_to, (self.workspace, *self.settings.write, *self.write)))

    def view(self, environment: Mapping[str, str]) -> View:
        """As the disk is now, for a command with this `HOME` and `PATH`. This blocks."""
        home = Path(os.path.realpath(environment.get("HOME") or Path.home()))
        view = View()
        tools = [*map(Path, _SYSTEM.split()), *(home / each for each in _TOOLCHAINS.split())]
        for path in (*tools, *self._programs(environment, home)):
            # What a command can change is never followed, so no link that it makes can show it more.
            if not self.can_change(path):
                view.show(path, Access.READ)
        if self.repository:
            view.rules[self.repository] = Access.READ
        _hide(view, (each for each in self.others if not self._is_around_ours(each, view)))
        view.rules[self.workspace] = Access.WRITE
        writable, protected = git_folders.of(self.repository or self.workspace)
        view.rules.update(dict.fromkeys(writable, Access.WRITE))
        for paths, access in ((self.settings.read, Access.READ), (self.settings.write, Access.WRITE)):
            for path in paths:
                view.show(path, access)
        credentials = [
            *(home / each for each in _CREDENTIALS.split()),
            *map(Path, _SYSTEM_CREDENTIALS.split()),
        ]
        _hide(view, (each for each in credentials if each not in (*self.settings.read, *self.settings.write)))
        for folder, stand_in in self.stand_ins:
            view.show(folder, Access.NONE)
            view.stand_ins[view.links.get(folder, folder)] = stand_in
        for needed, access in ((self.read, Access.READ), (self.write, Access.WRITE)):
            for path in needed:
                view.show(path, access)
        view.rules.update(dict.fromkeys(protected, Access.READ))
        _hide(view, self.secrets)
        return view

    def variables(self, environment: Mapping[str, str], temp: Path = TEMP) -> dict[str, str]:
        """`environment`, with the private temporary folder. Caches go there too, unless the operator lists them."""
        home = Path(environment.get("HOME") or Path.home())
        caches = {"XDG_CACHE_HOME": ".cache", "npm_config_cache": ".npm"}
        kept = (*self.settings.write, *dict(self.stand_ins))
        moved = {
            name: str(temp / usual)
            for name, usual in caches.items()
            if not any(_overlap(Path(environment.get(name) or home / usual), each) for each in kept)
        }
        return {**environment, **moved, "TMPDIR": str(temp)}

    def _programs(self, environment: Mapping[str, str], home: Path) -> Iterable[Path]:
        """The folders of `PATH`, each with its virtual environment if it is in one, and our own Python."""
        for name in (*environment.get("PATH", "").split(os.pathsep), sys.prefix, sys.base_prefix):
            folder = Path(name)
            if folder.is_absolute() and os.path.realpath(folder) == str(folder):
                is_environment = any((folder.parent / mark).exists() for mark in _ENVIRONMENT_MARKS)
                folder = folder.parent if is_environment and folder.parent != home / ".local" else folder
                if not any(
                    each.is_relative_to(folder) for each in (home, TEMP, self.workspace, *self.others)
                ):
                    yield folder

    def _is_around_ours(self, folder: Path, view: View) -> bool:
        """Such a folder, like a root of `/usr` or the repository's top, must not hide what we have just shown."""
        return folder in view.rules or bool(self.repository and self.workspace.is_relative_to(folder))


def _hide(view: View, paths: Iterable[Path]) -> None:
    for path in paths:
        real = Path(os.path.realpath(path))
        if view.access(real) is not Access.NONE and real.exists():
            view.rules[real] = Access.NONE


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
