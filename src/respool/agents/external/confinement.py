"""One agent's process in its session's sandbox: what it is shown besides, and how it reaches its model."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import respool
from respool.agents.external.needs import Needs
from respool.agents.external.stand_in import StandIn
from respool.processes.sandbox import blocked
from respool.processes.sandbox.gateway import Gateway
from respool.processes.sandbox.policy import Access, Sandbox
from respool.safe_paths import open_real

log = logging.getLogger(__name__)

_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
_SYNC_SECONDS = 1
_SYNC_SHARE = 0.05
_MAX_LINKS = 40


def instructions_for(sandbox: Sandbox) -> str:
    """What the model is told."""
    network = " There is no network." if sandbox.is_offline else ""
    return (
        "You work in a sandbox. You can write only to the workspace and /tmp, and not to git's hooks and config. "
        f"Most other files of the user's are out of sight.{network} "
        "No command can leave the sandbox: if it stands in the way, tell the user."
    )


class Confinement:
    """Made afresh for each process. `gateway` is there if the sandbox is offline."""

    gateway: Gateway | None = None
    _stand_in: StandIn | None = None
    _syncing: asyncio.Task[None] | None = None

    def __init__(self, sandbox: Sandbox, environment: Mapping[str, str]) -> None:
        self.sandbox = sandbox
        self.environment = dict(environment)

    async def prepare(
        self, command: tuple[str, ...], needs: Callable[[], Needs], hosts: tuple[str, ...]
    ) -> None:
        """Widen `sandbox` and `environment` for the agent. Raises `OSError`. It must be closed in any case."""
        own = await asyncio.to_thread(self._prepare, command, needs)
        self._syncing = asyncio.create_task(self._keep_in_sync())
        if self.sandbox.is_offline:
            self.gateway = Gateway([*own.hosts, *hosts], self.environment)
            self.environment |= self.gateway.variables

    async def sync(self) -> None:
        """Bring the login and new transcripts to the agent's real folder."""
        try:
            if self._stand_in:
                await asyncio.to_thread(self._stand_in.sync)
        except OSError as error:
            log.warning("A sandboxed agent's login or transcript could not be kept: %s", error)

    async def close(self) -> None:
        if self._syncing:
            self._syncing.cancel()
        if self.gateway:
            await self.gateway.close()
        await self.sync()
        if self._stand_in:
            stand_in, self._stand_in = self._stand_in, None
            await asyncio.to_thread(stand_in.close)

    async def cause(self, code: int, output: str, exceeded: str | None = None) -> str | None:
        """The rule that a command ran into, in words that complete "The sandbox …"."""
        return await asyncio.to_thread(blocked.cause, self.sandbox, self.environment, code, output, exceeded)

    def open(self, path: Path) -> int:
        """A descriptor for reading what the agent sees at `path`. Raises `OSError`. This blocks."""
        real = Path(os.path.realpath(path))
        view = self.sandbox.view(self.environment)
        if view.access(real) is Access.NONE:
            for folder, source in view.stand_ins.items():
                if real.is_relative_to(folder):
                    return open_real(source / real.relative_to(folder), os.O_RDONLY | os.O_NONBLOCK)
            raise FileNotFoundError(path)
        return open_real(real, os.O_RDONLY | os.O_NONBLOCK)

    def _prepare(self, command: tuple[str, ...], needs: Callable[[], Needs]) -> Needs:
        own = needs()
        self._stand_in = StandIn(own)
        node = shutil.which("node", path=self.environment.get("PATH"))
        programs = [Path(word) for word in (*command, node or "") if word.startswith("/")]
        named = [Path(self.environment[name]) for name in _CERTIFICATES if self.environment.get(name)]
        # Our package has the drivers' extensions, and the hook that records.
        others = [*(each for program in programs for each in _installed(program)), *named, *own.read]
        read = [
            each
            for each in (Path(respool.__file__).parent, *others)
            if each.is_relative_to(own.folder) or not self.sandbox.can_change(each)
        ]
        folders = self._stand_in.folders
        self.sandbox = replace(
            self.sandbox,
            read=tuple(_in_real_folder(each, folders) for each in read),
            write=tuple(_in_real_folder(each, folders) for each in own.write),
            stand_ins=tuple(folders.items()),
        )
        self.environment |= own.variables
        return own

    async def _keep_in_sync(self) -> None:
        """A long conversation costs more to copy, and is copied less often."""
        took = 0.0
        while True:
            await asyncio.sleep(max(_SYNC_SECONDS, took / _SYNC_SHARE))
            began = time.monotonic()
            await self.sync()
            took = time.monotonic() - began


def _in_real_folder(path: Path, folders: Iterable[Path]) -> Path:
    """An agent's folder may be a link, and its stand-in is where that leads."""
    folder = next(filter(path.is_relative_to, folders), None)
    return folder.resolve() / path.relative_to(folder) if folder else path


def _installed(program: Path) -> Iterator[Path]:
    """A program's file and each link on the way to it, with the npm packages that they are among."""
    with suppress(OSError):  # it is no link
        for _ in range(_MAX_LINKS if program.is_file() else 0):
            yield program
            yield from [each for each in program.parents if each.name == "node_modules"][-1:]
            target = program.parent / program.readlink()
            program = Path(os.path.realpath(target.parent), target.name)
