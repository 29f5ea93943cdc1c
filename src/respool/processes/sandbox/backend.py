"""This platform's way to build a sandbox: Seatbelt on macOS, and bubblewrap elsewhere."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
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
    sandbox: Sandbox, argv: Sequence[str], environment: Mapping[str, str], cwd: Path, stack: ExitStack
) -> Confined:
    if IS_MACOS:
        return Confined(seatbelt.confine(sandbox, argv, environment), [])
    return bubblewrap.confine(sandbox, argv, environment, cwd, stack)


def problem() -> str | None:
    """Why there can be no sandbox here. None if there can. This blocks."""
    return seatbelt.problem() if IS_MACOS else bubblewrap.problem()
