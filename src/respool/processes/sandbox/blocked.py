"""Tells from a command's output that its sandbox stood in the way. Programs report that as any other failure."""

import os
import re
import signal
from collections.abc import Mapping
from pathlib import Path

from respool.processes.sandbox import backend
from respool.processes.sandbox.policy import TEMP, Access, Sandbox, View

_READ_ONLY = re.compile(r"read-only file system|resource busy", re.IGNORECASE)
_NO_PROCESS = re.compile(
    r"fork: (retry: )?resource temporarily|cannot fork|can't start new thread", re.IGNORECASE
)
_TOO_LARGE = re.compile(r"[:\]] file too large|file size limit exceeded", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"network is unreachable|failure in name resolution|resolve (host|proxy)|name or service not known"
    r"|connection refused|(couldn't|could not|failed to) connect|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b"
    r"|sandbox has no network|tunnel (connection )?failed|403 from proxy",
    re.IGNORECASE,
)
_NO_CREDENTIALS = re.compile(
    r"Permission denied \(publickey|Host key verification failed|could not read Username"
    r"|gpg failed to sign|Couldn't load public key"
)
_MISSING = re.compile(
    r"no such file|not found|nonexistent|permission denied|\b(ENOENT|EACCES)\b", re.IGNORECASE
)
_WORD = re.compile(r"""[^\s\0'"`\u2018\u2019:,;=()\[\]]+""")
_ALWAYS_THERE = (Path("/proc"), Path("/dev"))


def cause(
    sandbox: Sandbox, environment: Mapping[str, str], code: int, output: str, exceeded: str | None
) -> str | None:
    """The rule that a command ran into, in words that complete "The sandbox …". `output` is the end of it."""
    limits = sandbox.settings
    if exceeded == "memory":
        return f"ended it for using more than {limits.max_memory_bytes >> 20} MiB of memory"
    if exceeded == "processes" or (code and _NO_PROCESS.search(output)):
        return f"allows {limits.max_processes} processes and threads"
    if code == 128 + signal.SIGXFSZ or _TOO_LARGE.search(output):
        return f"allows no file of more than {limits.max_file_bytes} bytes"
    if backend.IS_MACOS and "operation not permitted" in output.lower():
        return "allows writes only to the workspace and $TMPDIR, and shows little else"
    if _READ_ONLY.search(output):
        return "allows writes only to the workspace and /tmp, and none to git's hooks and config"
    if code and sandbox.is_offline and _NO_NETWORK.search(output):
        if sandbox.stand_ins:
            return "has no network, other than to the agent's model"
        return "has no network, and each command has a loopback of its own"
    hidden = _hidden_thing(sandbox, environment, output)
    return f"does not show {hidden}" if hidden else None


def _hidden_thing(sandbox: Sandbox, environment: Mapping[str, str], output: str) -> str | None:
    if _NO_CREDENTIALS.search(output):
        return "the user's keys and logins"
    if "Author identity unknown" in output:
        return "the files that git's config includes, which may name the author"
    words = [word for line in output.splitlines() if _MISSING.search(line) for word in _WORD.findall(line)]
    view = sandbox.view(environment) if words else View()
    return next((word[:200] for word in dict.fromkeys(words) if _is_out_of_sight(sandbox, view, word)), None)


def _is_out_of_sight(sandbox: Sandbox, view: View, word: str) -> bool:
    """Whether a word is a path that is not shown. Whether that exists is not looked up, since the answer would tell."""
    path = Path(os.path.normpath(sandbox.workspace / word))
    # A URL's path, as in "404 Not Found: /api/users", seldom starts with one of the machine's top folders.
    if word == "/" or word.startswith("//") or not os.path.lexists(Path(*path.parts[:2])):
        return False
    if view.access(path) is not Access.NONE or any(map(path.is_relative_to, view.links)):
        path = Path(os.path.realpath(path))
    if view.access(path) is not Access.NONE or any(map(path.is_relative_to, _ALWAYS_THERE)):
        return False
    return not path.is_relative_to(TEMP) or any(map(path.is_relative_to, (*sandbox.secrets, *sandbox.others)))
