"""Starts a data folder's shared server in the background, for commands and for agents' hooks."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from respool.errors import SetupError
from respool.store.folder import Address, address_in

# Long enough for a script's next command.
_IDLE_SECONDS = 10

_START_SECONDS = 120
_POLL_SECONDS = 0.02
_MAX_LOG_BYTES = 2**20


def start_server(data: Path, config: Path | None, environment: Mapping[str, str] | None = None) -> Address:
    """Start a server that exits when idle. If two commands race, one server wins and both get its address."""
    # -P: a module in the user's project must not take the place of one of ours.
    command = [sys.executable, "-P", "-m", "respool", "serve", f"--exit-when-idle={_IDLE_SECONDS}"]
    command += [f"--data={data}", "--host=127.0.0.1", "--port=0"]
    if config:
        command.append(f"--config={config}")
    log = data / "server.log"
    handle = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with os.fdopen(handle, "ab") as file:
        if file.tell() > _MAX_LOG_BYTES:
            file.truncate(0)
        # A session of its own keeps the terminal's Ctrl-C from it.
        server = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        has_exited = server.poll() is not None
        if address := address_in(data):
            return address
        if has_exited:
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("respool: ")
            raise SetupError(f"The server did not start. {last_line} (Its log is {log}.)")
        time.sleep(_POLL_SECONDS)
    server.terminate()
    raise SetupError(f"The server did not start within {_START_SECONDS} seconds. Its log is {log}.")
