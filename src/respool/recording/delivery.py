"""Takes an event to the data folder's server, and keeps the agent waiting no longer than a deadline.

A forked process does all that can hang, and the hook only waits for its answer. So an event still arrives
after the hook has given up, or after the agent has exited. Its `deadline` tells the server that it is late.
"""

import json
import os
import select
import socket
import time
from contextlib import suppress
from typing import Any

from respool.errors import SetupError
from respool.recording.command import HookCommand, own_environment
from respool.recording.failures import last_failure, note_failure, note_success
from respool.store.folder import Address, HookQueue, address_in, keep_server_alive

Json = dict[str, Any]

# How long the agent waits for each event. For the others it does not wait.
WAIT_SECONDS = {"prompt": 10.0, "stop": 5.0}

# After a failure the wait is short, until the server has answered in time again.
_SHORT_WAIT_SECONDS = 1.0
_SHORT_WAITS_LAST_SECONDS = 600

_PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.01


def wait_for(command: HookCommand, event: str) -> float:
    """The seconds that the agent may be held for this event."""
    seconds = WAIT_SECONDS.get(event, 0)
    failure = last_failure(command.data, command.agent)
    if failure and not failure.is_over and time.time() - failure.at < _SHORT_WAITS_LAST_SECONDS:
        return min(seconds, _SHORT_WAIT_SECONDS)
    return seconds


def deliver(command: HookCommand, event: Json, began: float, seconds: float) -> Json | None:
    """The server's answer, if it comes within `seconds` of `began`. A failure is noted for `doctor`."""
    deadline = began + (seconds or _PATIENCE_SECONDS)
    body = event | {"agent": command.agent, "at": int(began * 1000), "deadline": int(deadline * 1000)}
    queue = HookQueue(command.data)
    queue.try_enter()  # before this hook ends, and the agent's next one can overtake it
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            os.close(reading)
            _detach()
            _carry(command, body, queue, writing)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        if not seconds:
            return None
        if not select.select([pipe], [], [], max(deadline - time.time(), 0))[0]:
            reason = f"The server did not answer within {seconds:g} s."
            note_failure(command.data, command.agent, event["event"], reason)
            return None
        answer: Json | None = json.loads(pipe.read() or "null")
        return answer


def _detach() -> None:
    """An agent waits for its hook's output to close, and may end the hook's process group."""
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)


def _carry(command: HookCommand, body: Json, queue: HookQueue, pipe: int) -> None:
    try:
        with keep_server_alive(command.data), _send(command, body, queue) as connection:
            sent = time.monotonic()
            answer = _receive(connection)
    except (SetupError, OSError, ValueError) as error:
        reason = str(error) if isinstance(error, SetupError) else f"The server did not answer: {error}."
        note_failure(command.data, command.agent, body["event"], reason)
        return
    if time.monotonic() - sent < WAIT_SECONDS.get(body["event"], _SHORT_WAIT_SECONDS):
        note_success(command.data, command.agent)
    with suppress(BrokenPipeError), os.fdopen(pipe, "w") as file:
        json.dump(answer, file)


def _send(command: HookCommand, body: Json, queue: HookQueue) -> socket.socket:
    """The request is written by hand, since importing `http.client` takes as long as all the rest of a hook."""
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while not queue.try_enter():
        if time.monotonic() > give_up:
            raise SetupError(f"The server did not start. Its log is {command.data / 'server.log'}.")
        time.sleep(_POLL_SECONDS)
    try:
        address = address_in(command.data) or _start_server(command)
        authority = address.url.removeprefix("http://")
        host, _, port = authority.rpartition(":")
        content = json.dumps(body)
        # As bytes, the host needs no codec to be loaded.
        connection = socket.create_connection((host.strip("[]").encode(), int(port)), _PATIENCE_SECONDS)  # type: ignore[arg-type]
        connection.sendall(
            f"POST /api/recordings HTTP/1.0\r\nHost: {authority}\r\nAuthorization: Bearer {address.secret}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode()
        )
        return connection
    finally:
        queue.leave()


def _start_server(command: HookCommand) -> Address:
    from respool.store.background import start_server

    return start_server(command.data, command.config, own_environment())


def _receive(connection: socket.socket) -> Json:
    with connection.makefile("rb") as stream:
        head, _, content = stream.read().partition(b"\r\n\r\n")
    if not head:
        raise ConnectionError("it hung up")
    status = head.partition(b" ")[2][:3].decode()
    if status != "200":
        said = content.decode(errors="replace")
        with suppress(ValueError, LookupError, TypeError):
            said = json.loads(content)["error"]["message"]
        raise SetupError(f"The server answered {status}: {said}")
    answer: Json = json.loads(content)
    return answer
