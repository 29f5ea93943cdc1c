"""Runs the bridges in the config, each in a process of its own, so that none can stall or end the server."""

import asyncio
import logging
import os
import secrets
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass

import orjson

from respool.config.bridges import UNUSABLE_STATUS, BridgeSettings
from respool.errors import InvalidRequest
from respool.history.keys import OPERATOR
from respool.processes.environment import child_environment
from respool.sessions.manage import bridges
from respool.sessions.node.node import Node
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.tasks import BackgroundTasks
from respool.text import one_line

log = logging.getLogger(__name__)

# -P: a module in the operator's folder must not take the place of one of ours.
COMMAND = (sys.executable, "-P", "-m", "respool.bridges.child")
# The pauses before each new start, while a bridge keeps ending soon after it began. After the last, it is given up.
RESTART_SECONDS = (0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
STANDBY_SECONDS = 2.0
_STEADY_SECONDS = 30
_GRACE_SECONDS = 2
_LINE_LENGTH = 1000


@asynccontextmanager
async def running_bridges(node: Node, url: str) -> AsyncIterator[None]:
    tasks = BackgroundTasks()
    for name, settings in node.settings.bridges.items():
        tasks.start(_Supervisor(node, node.db.acting_for(OPERATOR), url, name, settings).run())
    try:
        yield
    finally:
        await tasks.close()


@dataclass(frozen=True, slots=True)
class _Supervisor:
    """Keeps one bridge running, for as long as starting it again may help."""

    node: Node
    db: Database
    url: str
    name: str
    settings: BridgeSettings

    async def run(self) -> None:
        pauses = iter(RESTART_SECONDS)
        while True:
            holder = secrets.token_hex(8)
            try:
                secret = await self._secret(holder)
            except InvalidRequest as error:
                return await self._report(f"It cannot start. {error.message}")
            began = time.monotonic()
            status, last_line = await self._run_child(holder, secret)
            if status == UNUSABLE_STATUS and not await self._is_displaced(holder):
                return await self._report(f"It is off until the server is restarted. {last_line}")
            if time.monotonic() - began > _STEADY_SECONDS:
                pauses = iter(RESTART_SECONDS)
            pause = next(pauses, None)
            if pause is None:
                return await self._report(f"It keeps ending, now with status {status}, and was given up.")
            await self._report(f"It ended with status {status}, and starts again in {pause:g} s.")
            await asyncio.sleep(pause)

    async def _is_displaced(self, holder: str) -> bool:
        """One that took over while this node was cut off has given the key a new secret."""
        with suppress(StorageUnavailable):
            return await bridges.holder_of(self.db, self.name) not in (None, holder)
        return True

    async def _secret(self, holder: str) -> str:
        """Waits while the bridge runs elsewhere, as on another node."""
        node, has_waited = self.node, False
        asked = self.name, holder, bridges.LEASE_MS, self.settings.needs
        while True:
            try:
                key = await bridges.issue_key(self.db, node.workspaces, node.models.router, *asked)
                break
            except (InvalidRequest, StorageUnavailable) as error:
                if isinstance(error, InvalidRequest) and error.code != "bridge_running":
                    raise
                if not has_waited:
                    log.warning("Bridge %s: This one waits. %s", self.name, error.message)
                has_waited = True
            await asyncio.sleep(STANDBY_SECONDS)
        if key.kept:
            message = "Bridge %s: The key %s keeps the %s that its operator set, in place of the config's."
            log.warning(message, self.name, key.name, " and ".join(key.kept))
        return key.secret

    async def _run_child(self, holder: str, secret: str) -> tuple[int, str]:
        """Returns its status and its last line. It ends when its input closes, as when the server is killed."""
        settings = self.settings.model_dump(mode="json", exclude_unset=True)
        orders = {
            "name": self.name,
            "settings": settings,
            "url": self.url,
            "secret": secret,
            "holder": holder,
        }
        child = await asyncio.create_subprocess_exec(
            *COMMAND,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=self._environment(),
            start_new_session=True,  # a terminal's Ctrl-C is the server's to pass on
        )
        assert child.stdin and child.stdout
        try:
            with closing(child.stdin):
                child.stdin.write(orjson.dumps(orders) + b"\n")
                last_line = await self._relay(child.stdout)
            return await child.wait(), last_line
        finally:
            await _end(child)
            with suppress(StorageUnavailable):  # it runs out by itself
                await bridges.release_lease(self.db, self.name, holder)

    async def _relay(self, output: asyncio.StreamReader) -> str:
        last_line = ""
        while not output.at_eof():
            with suppress(ValueError):  # a line of more than 64 KiB, which has been skipped
                text = one_line(self._without_tokens(await output.readline()), _LINE_LENGTH)
                if text:
                    log.warning("Bridge %s: %s", self.name, text)
                    last_line = text
        return last_line

    def _without_tokens(self, line: bytes) -> str:
        """Telegram's token is a part of every URL, and a library may print one."""
        text = line.decode(errors="replace")
        for variable in self.settings.secret_variables(self.name):
            if token := os.environ.get(variable, "").strip():
                text = text.replace(token, f"${variable}")
        return text

    def _environment(self) -> dict[str, str]:
        """Of the secrets, only its own tokens, and a proxy's password."""
        own = self.settings.secret_variables(self.name)
        needed = {name: value for name, value in os.environ.items() if name in own or _is_proxy(name)}
        return child_environment(self.node.settings) | needed

    async def _report(self, problem: str) -> None:
        log.error("Bridge %s: %s", self.name, problem)
        with suppress(StorageUnavailable):
            await bridges.note_problem(self.db, self.name, problem)


def _is_proxy(variable: str) -> bool:
    return variable.lower().endswith("_proxy")


async def _end(child: asyncio.subprocess.Process) -> None:
    try:
        async with asyncio.timeout(_GRACE_SECONDS):
            await child.wait()
    except TimeoutError:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
