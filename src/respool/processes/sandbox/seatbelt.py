"""A sandbox on macOS: a Seatbelt profile, and the command line that has `sandbox-exec` apply it."""

import resource
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from respool.processes.sandbox.policy import Access, Sandbox, View, capped
from respool.text import one_line

PROGRAM = "/usr/bin/sandbox-exec"

# Not all of /System, under which the volume with the users' files is mounted too.
_SYSTEM = """/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Developer
    /Library/Frameworks /Library/Java /Applications/Xcode.app /var/db/timezone /var/db/xcode_select_link /var/select"""
_PROBE_SECONDS = 10

# Not every sysctl, since one of them gives another process's environment.
_BASE = """(version 1)
(deny default)
(import "system.sb")
(allow process-exec process-fork pseudo-tty ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max") (sysctl-name "kern.argmax") (sysctl-name "kern.hostname")
  (sysctl-name "kern.usrstack64") (sysctl-name "kern.version") (sysctl-name "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))"""
# Only IP and the resolver: a rule without a filter would open every Unix socket.
_NETWORK = """(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.dnssd.service") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd"))"""
# On a path, `network*` means the Unix sockets there.
_RULES = {
    Access.NONE: ["deny file-read* file-write* network*"],
    Access.READ: ["allow file-read* file-map-executable", "deny file-write* network*"],
    Access.WRITE: ["allow file-read* file-map-executable file-write* network*"],
}
_WITH_LIMITS = 'ulimit -c 0 -f "$0" && exec "$@"'


def confine(sandbox: Sandbox, argv: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """The command line that runs `argv` in the sandbox. This blocks."""
    keychains = Path(environment.get("HOME") or Path.home(), "Library/Keychains")
    system = map(Path, _SYSTEM.split())
    sandbox = replace(sandbox, read=(*system, *sandbox.read), secrets=(*sandbox.secrets, keychains))
    view = sandbox.view(environment)
    view.rules[sandbox.temp] = Access.WRITE
    kibibytes = capped(sandbox.settings.max_file_bytes, resource.RLIMIT_FSIZE) >> 10
    limited = ["/bin/bash", "-c", _WITH_LIMITS, str(kibibytes), *argv]
    return _command_line(view, limited, is_offline=sandbox.is_offline)


def problem() -> str | None:
    """Why there can be no sandbox here. None if there can. This blocks."""
    probe = _command_line(View({Path("/"): Access.READ}), ["/usr/bin/true"], is_offline=False)
    try:
        done = subprocess.run(probe, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"sandbox-exec did not run ({error})."
    if done.returncode == 0:
        return None
    return f"sandbox-exec failed, as it does inside another sandbox. It said: {one_line(done.stderr, 200)}"


def _command_line(view: View, argv: Sequence[str], *, is_offline: bool) -> list[str]:
    """Paths are passed as parameters, so no file's name is ever read as part of the profile."""
    lines = [_BASE] if is_offline else [_BASE, _NETWORK]
    names: dict[Path, str] = {}
    for rule, extent, path in _path_rules(view):
        name = names.setdefault(path, f"PATH_{len(names)}")
        lines.append(f'({rule} ({extent} (param "{name}")))')
    parameters = [f"-D{name}={path}" for path, name in names.items()]
    return [PROGRAM, "-p", "\n".join(lines), *parameters, "--", *argv]


def _path_rules(view: View) -> Iterator[tuple[str, str, Path]]:
    """The last rule that matches decides, so outer folders come first."""
    for path in sorted(view.rules):
        for rule in _RULES[view.rules[path]]:
            yield rule, "subpath", path
    shown = [path for path, access in view.rules.items() if access is not Access.NONE]
    # Programs look at each folder and link on the way to a path. That does not let them list it.
    for path in sorted({step for each in (*shown, *view.links) for step in (each, *each.parents)}):
        if view.access(path) is Access.NONE:
            yield "allow file-read-metadata", "literal", path
    # Renaming a folder would move a guarded path from under its rule, or make way for a link that we would follow.
    guarded = [path for path, access in view.rules.items() if access is not Access.WRITE]
    for path in sorted({*view.rules, *(parent for each in guarded for parent in each.parents)}):
        if view.access(path) is Access.WRITE:
            yield "deny file-write-unlink", "literal", path
