"""This platform's way to build a sandbox: Seatbelt on macOS, and bubblewrap elsewhere."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from respool.processes.sandbox import bubblewrap, seatbelt
from respool.processes.sandbox.bubblewrap import Confined
from respool.processes.sandbox.policy import TEMP, Sandbox

IS_MACOS = sys.platform == "darwin"


def prepare(sandbox: Sandbox, environment: Mapping[str, str]) -> dict[str, str]:
    """Make what a command needs on disk, and return its environment. This blocks."""
    sandbox.make_folders(environment)
    # Seatbelt mounts nothing, so there the private temporary folder keeps its own path.
    return sandbox.variables(environment, sandbox.temp if IS_MACOS else TEMP)


def confine(
    sandbox: Sandbox,
    argv: Sequence[str],
    environment: Mapping[str, str],
    cwd: Path,
    stack: ExitStack,
    *,
    is_supervised: bool = True,
) -> Confined:
    if IS_MACOS:
        return Confined(seatbelt.confine(sandbox, argv, environment), [])
    options = [] if is_supervised else ["--die-with-parent", "--new-session"]
    return bubblewrap.confine(sandbox, argv, environment, cwd, stack, options)


def run(
    sandbox: Sandbox,
    argv: Sequence[str],
    environment: Mapping[str, str],
    cwd: Path,
    stdin: bytes,
    seconds: float,
) -> subprocess.CompletedProcess[bytes]:
    """Run a short program of the server's own in a sandbox, with an empty `/tmp`. This blocks.

    It is offline, since there is no supervisor to keep it from the host's abstract sockets.
    """
    with ExitStack() as stack:
        temp = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        sandbox = replace(sandbox, temp=Path(temp).resolve(), is_offline=True)
        environment = prepare(sandbox, environment)
        confined = confine(sandbox, argv, environment, cwd, stack, is_supervised=False)
        return subprocess.run(
            confined.argv,
            cwd=cwd,
            env=environment,
            input=stdin,
            capture_output=True,
            timeout=seconds,
            pass_fds=confined.descriptors,
        )


def problem() -> str | None:
    """Why there can be no sandbox here. None if there can. This blocks."""
    return seatbelt.problem() if IS_MACOS else bubblewrap.problem()
