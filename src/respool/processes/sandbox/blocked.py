"""Tells from a command's output that its sandbox stood in the way. Programs report that as any other failure."""

import os
import re
import signal
from collections.abc import Mapping
from pathlib import Path

from respool.processes.sandbox import backend
from respool.processes.sandbox.policy import TEMP, Access, Sandbox, View

_READ_ONLY = re.compile(r"read-only file system|EROFS|resource busy", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"network is unreachable|name resolution|resolve (host|proxy)|name or service not known|connection refused"
    r"|(couldn't|could not|failed to) connect|ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED"
    r"|sandbox has no network|tunnel (connection )?failed|403 from proxy",
    re.IGNORECASE,
)
_MISSING = re.compile(r"no such file|not found|nonexistent|permission denied|ENOENT|EACCES", re.IGNORECASE)
_PATH = re.compile(r"""(?<![\w.~/])(?:\.\.?)?/[^\s'"`\u2018\u2019:,;)]+""")
_ALWAYS_THERE = (Path("/proc"), Path("/dev"))


def cause(
    sandbox: Sandbox, environment: Mapping[str, str], code: int, output: str, exceeded: str | None
) -> str | None:
    """The rule that a command ran into, in words that complete "The sandbox …". `output` is the end of it."""
    limits = sandbox.settings
    if exceeded == "memory":
        return f"ended it for using more than {limits.max_memory_bytes >> 20} MiB of memory"
    if exceeded == "processes" or (code and "fork: " in output):
        return f"allows {limits.max_processes} processes and threads"
    if code == 128 + signal.SIGXFSZ or re.search("File too large|File size limit exceeded", output):
        return f"allows no file of more than {limits.max_file_bytes} bytes"
    if backend.IS_MACOS and "operation not permitted" in output.lower():
        return "allows writes only to the workspace and $TMPDIR, and shows little else"
    if _READ_ONLY.search(output):
        return "allows writes only to the workspace and /tmp, and none to git's hooks and config"
    if code and sandbox.is_offline and _NO_NETWORK.search(output):
        if sandbox.stand_ins:
            return "has no network, other than to the agent's model"
        return "has no network, and each command has a loopback of its own"
    names = [name for line in output.splitlines() if _MISSING.search(line) for name in _PATH.findall(line)]
    view = sandbox.view(environment) if names else View()
    for name in names:
        if _is_out_of_sight(sandbox, view, Path(os.path.normpath(sandbox.workspace / name))):
            return f"does not show {name[:200]}"
    return None


def _is_out_of_sight(sandbox: Sandbox, view: View, path: Path) -> bool:
    """Whether it exists is not looked up, since the answer would tell."""
    if view.access(path) is not Access.NONE or any(map(path.is_relative_to, (*_ALWAYS_THERE, *view.links))):
        return False
    is_in_temp = path.is_relative_to(TEMP) and not any(
        map(path.is_relative_to, (*sandbox.secrets, *sandbox.others))
    )
    return not is_in_temp
