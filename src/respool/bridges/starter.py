"""Starts the shared server through a process that then exits.

Some clients end all of their agent's descendants when they close. The server has other users, so it must not be one.
"""

import subprocess
import sys
from pathlib import Path

from respool.errors import SetupError
from respool.store.background import start_server


def start_apart(data: Path, config: Path | None) -> None:
    # -P: a module in the user's project must not take the place of one of ours.
    command = [sys.executable, "-P", "-m", __name__, str(data), *([str(config)] if config else [])]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SetupError(done.stderr.strip() or "The server did not start.")


if __name__ == "__main__":
    try:
        start_server(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
    except SetupError as error:
        sys.exit(error.message)
