"""A sandbox on Linux: the command line that has bubblewrap build it."""

import errno
import os
import resource
import shutil
import stat
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from respool.processes.sandbox.policy import TEMP, Access, Sandbox, SandboxUnavailable, View, capped
from respool.safe_paths import open_real
from respool.text import one_line

_ISOLATION = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_OWN_FOLDERS = ("--proc", "/proc", "--dev", "/dev")
_PACKAGES = {"bwrap": "bubblewrap", "prlimit": "util-linux"}
_PROBE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Confined:
    """A command line that runs another in a sandbox, and the open descriptors that it names."""

    argv: list[str]
    descriptors: list[int]


def confine(
    sandbox: Sandbox,
    argv: Sequence[str],
    environment: Mapping[str, str],
    cwd: Path,
    stack: ExitStack,
    options: Sequence[str] = (),
) -> Confined:
    """Sources are opened here, so no link can be slipped in before they are mounted. `stack` closes them."""
    descriptors: list[int] = []

    def bind(source: Path, target: Path, access: Access) -> list[str]:
        descriptors.append(open_real(source))
        stack.callback(os.close, descriptors[-1])
        if stat.S_ISLNK(os.fstat(descriptors[-1]).st_mode):
            raise OSError(errno.ELOOP, f"{source} has become a symbolic link")
        return ["--bind-fd" if access is Access.WRITE else "--ro-bind-fd", str(descriptors[-1]), str(target)]

    view, limits = sandbox.view(environment), sandbox.settings
    words = [
        _program("bwrap"),
        *_ISOLATION,
        *options,
        *(["--unshare-net"] if sandbox.is_offline else []),
        *_OWN_FOLDERS,
        # Its files take memory that counts as no process's.
        *("--size", str(limits.max_memory_bytes), "--tmpfs", "/dev/shm"),
    ]
    words += bind(sandbox.temp, TEMP, Access.WRITE)
    empty = ["/dev", "/"]
    for path, access in _mounts(view):
        if access is not Access.NONE:
            words += bind(path, path, access)
        elif path in view.stand_ins:
            words += bind(view.stand_ins[path], path, Access.WRITE)
        elif path.is_dir():
            words += ["--tmpfs", str(path)]
            empty.append(str(path))
        else:
            words += ["--ro-bind", os.devnull, str(path)]
    for name, target in view.links.items():
        if view.access(name.parent) is Access.NONE:
            words += ["--symlink", str(target), str(name)]
    for folder in empty:
        words += ["--remount-ro", folder]
    # Inside, since there a limit on processes counts only the sandbox's own.
    rlimits = [
        f"--nproc={capped(limits.max_processes, resource.RLIMIT_NPROC)}",
        f"--fsize={capped(limits.max_file_bytes, resource.RLIMIT_FSIZE)}",
        "--core=0",
    ]
    return Confined(
        [*words, "--chdir", str(cwd), "--", _program("prlimit"), *rlimits, "--", *argv], descriptors
    )


def problem() -> str | None:
    """Why there can be no sandbox here, and what to do about it. None if there can. This blocks."""
    try:
        probe = [_program("bwrap"), *_ISOLATION, "--unshare-net", "--ro-bind", "/", "/", *_OWN_FOLDERS]
        with ExitStack() as stack:
            descriptor = open_real(Path("/usr"))
            stack.callback(os.close, descriptor)
            probe += ["--ro-bind-fd", str(descriptor), "/usr", "--", _program("prlimit"), "--version"]
            done = subprocess.run(
                probe,
                pass_fds=[descriptor],
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PROBE_SECONDS,
            )
    except SandboxUnavailable as missing:
        return missing.why
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap did not run ({error})."
    return f"{_advice(done.stderr)} It said: {one_line(done.stderr, 200)}" if done.returncode else None


def _mounts(view: View) -> Iterator[tuple[Path, Access]]:
    """Outer ones first. A folder that is a mount cannot be renamed, which would move a guarded path from its guard."""
    mounts = dict(view.rules)
    for path, access in view.rules.items():
        for parent in path.parents:
            if access is not Access.WRITE and view.access(parent) is Access.WRITE:
                mounts[parent] = Access.WRITE
            # Or a write beside it would seem to succeed, in the private /tmp.
            elif parent.parent == TEMP:
                mounts.setdefault(parent, Access.NONE)
    for path in sorted(mounts):
        is_implied = mounts[path] is Access.READ and view.access(path.parent) is Access.READ
        if not is_implied:
            yield path, mounts[path]


def _program(name: str) -> str:
    """From the system's folders alone: a session's `PATH` may lead into its workspace."""
    if found := shutil.which(name, path=f"/usr/local/bin:{os.defpath}:/run/current-system/sw/bin"):
        return found
    raise SandboxUnavailable(f"the program {name} is missing. Install the package {_PACKAGES[name]}.")


def _advice(complaint: str) -> str:
    if "bind-fd" in complaint:
        return "bubblewrap is too old. Install 0.10 or later, or your distribution's latest update of it."
    if _setting("user/max_user_namespaces") == "0" or _setting("kernel/unprivileged_userns_clone") == "0":
        return (
            "user namespaces are off. Set these sysctls above 0: "
            "user.max_user_namespaces and, where it exists, kernel.unprivileged_userns_clone."
        )
    if Path("/.dockerenv").exists() or Path("/run/.containerenv").exists():
        return (
            "this container does not allow namespaces. Run it with a `--security-opt` for each of "
            "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined."
        )
    if _setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        return "AppArmor restricts user namespaces. Give bwrap a profile that allows them."
    return "bubblewrap cannot make its namespaces."


def _setting(name: str) -> str | None:
    file = Path("/proc/sys", name)
    return file.read_text().strip() if file.exists() else None
