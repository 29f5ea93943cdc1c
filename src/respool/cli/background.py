"""Starts the server that `chat` and `run` share."""

import os
import subprocess
import sys
import time
from pathlib import Path

from respool.errors import SetupError
from respool.store.folder import Address, address_in

# Long enough for a script's next command, and short enough for `respool serve` to wait it out.
IDLE_SECONDS = 10

_START_SECONDS = 120
_POLL_SECONDS = 0.02
_MAX_LOG_BYTES = 2**20


def start_in_background(data: Path, config: Path | None) -> Address:
    """If two commands do this at once, one server wins the folder, and both commands get its address."""
    log = data / "server.log"
    handle = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with os.fdopen(handle, "ab") as file:
        if file.tell() > _MAX_LOG_BYTES:
            file.truncate(0)
        # A session of its own keeps the terminal's Ctrl-C from it.
        server = subprocess.Popen(
            _command(data, config), stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        has_exited = server.poll() is not None
        if address := address_in(data):
            return address
        if has_exited:
            last_words = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("respool: ")
            raise SetupError(f"The server did not start. {last_words} (Its log is {log}.)")
        time.sleep(_POLL_SECONDS)
    server.terminate()
    raise SetupError(f"The server did not start within {_START_SECONDS} seconds. Its log is {log}.")


def _command(data: Path, config: Path | None) -> list[str]:
    # -P: a module in the user's project must not take the place of one of ours.
    serve = [sys.executable, "-P", "-m", "respool", "serve", f"--exit-when-idle={IDLE_SECONDS}"]
    return [
        *serve,
        f"--data={data}",
        "--host=127.0.0.1",
        "--port=0",
        *([f"--config={config}"] if config else []),
    ]
