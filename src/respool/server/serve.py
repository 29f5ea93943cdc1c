"""Runs the server. What can go wrong at start-up is tried first, before anything slow."""

import asyncio
import errno
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from respool.config import Settings
from respool.errors import SetupError
from respool.models import local
from respool.models.embedded import EmbeddedModels
from respool.models.providers import LOCAL
from respool.models.router import Router
from respool.server.app import create_app
from respool.server.http.guard import LocalAccess
from respool.server.idle import IdleWatch
from respool.server.web.sign_in import SignInLink
from respool.sessions.node.lifecycle import drain, open_node
from respool.sessions.node.recovery import workspaces_in_use
from respool.store.db.database import Database
from respool.store.folder import Address, DataFolder, FolderInUse, address_in, attempts
from respool.store.opening import open_database

Say = Callable[[str], None]

# How long a client may take to read the end of its reply once the runs have ended.
_LINGER_SECONDS = 2

_NO_MODEL = (
    "No model is configured. Set a provider's key (such as OPENAI_API_KEY), pass --upstream URL or "
    "--model ollama/NAME, or install Respool with its `local` extra for an embedded model."
)


@dataclass(frozen=True, slots=True)
class Site:
    """Everything that the server holds before it takes a request."""

    settings: Settings
    listener: socket.socket
    folder: DataFolder
    db: Database
    token: str
    router: Router
    embedded: EmbeddedModels
    link: SignInLink
    # Set for a server that a command started in the background.
    idle_seconds: float | None = None
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(32))

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.settings.host, self.settings.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.listener.getsockname()[1]}"

    @property
    def address(self) -> Address:
        return Address(self.url, self.secret, os.getpid(), exits_when_idle=self.idle_seconds is not None)


@contextmanager
def prepare(settings: Settings, say: Say, idle_seconds: float | None = None) -> Iterator[Site]:
    """Raises `SetupError`. Blocks while the embedded model downloads, if that is the default.

    A background server may be wanted for another agent, so it loads that model only on first use.
    """
    with closing(_take_folder(settings.data, say, waits_for_server=idle_seconds is None)) as folder:
        token = settings.token.get_secret_value() if settings.token else folder.token()
        with open_site(settings, folder, token, say) as site:
            if idle_seconds is None:
                _start_default_model(site.router, site.embedded, say)
            yield replace(site, idle_seconds=idle_seconds)


@contextmanager
def open_site(
    settings: Settings, folder: DataFolder, token: str, say: Say, *, is_private: bool = False
) -> Iterator[Site]:
    router = Router(settings, os.environ)
    with (
        _listen(settings.host, settings.port) as listener,
        closing(open_database(settings, folder, None if is_private else token)) as db,
        closing(EmbeddedModels(settings.context_window, say)) as embedded,
    ):
        yield Site(settings, listener, folder, db, token, router, embedded, SignInLink(token))


@asynccontextmanager
async def serving(site: Site, *, runs: bool = True) -> AsyncIterator[IdleWatch]:
    """Take requests until the block ends. Then let runs finish for a while, and interrupt the rest."""
    if site.idle_seconds is not None:  # the roots that commands granted died with the last server
        site.settings.workspace_roots.extend(await workspaces_in_use(site.db))
    async with open_node(site.settings, site.db, site.router, site.embedded, runs=runs) as node:
        app = IdleWatch(
            LocalAccess(create_app(node, site.token, site.link), site.secret, site.token),
            node,
            site.folder,
        )
        server = _Server(_configured(app, site.settings.max_body_bytes))
        task = asyncio.create_task(server.serve([site.listener]))
        try:
            if runs:
                site.folder.publish(site.address)
            yield app
        finally:
            site.folder.withdraw()
            server.stopping.set()
            await drain(node)
            await asyncio.wait([task], timeout=_LINGER_SECONDS)
            server.force_exit = True
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await task


def _take_folder(path: Path, say: Say, *, waits_for_server: bool) -> DataFolder:
    """Waits for a command that has the folder open, and perhaps for a server that exits when idle."""
    for _ in attempts(path, say):
        with suppress(FolderInUse):
            return DataFolder(path)
        if (holder := address_in(path)) and not (holder.exits_when_idle and waits_for_server):
            break
    raise FolderInUse(path)


def _configured(app: ASGIApp, max_body_bytes: int) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http="httptools",
        ws="websockets-sansio",
        ws_max_size=max_body_bytes,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
    )


class _Server(uvicorn.Server):
    """Stops at once if it has nothing to finish. uvicorn's own polls for that, and then sleeps."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        ticking = asyncio.create_task(super().main_loop())  # keeps the Date header true
        try:
            await self.stopping.wait()
        finally:
            ticking.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        state = self.server_state
        if state.tasks or any(each.transport.get_write_buffer_size() for each in state.connections):
            await super().shutdown(sockets)
            return
        for server in self.servers:
            server.close()
        for connection in list(state.connections):
            connection.shutdown()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's to handle."""
        yield


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} is in use. Stop what is using it, or choose another with --port."
            ) from None
        raise SetupError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Check --host and --port."
        ) from None


def _start_default_model(router: Router, embedded: EmbeddedModels, say: Say) -> None:
    if router.is_unconfigured:
        if not local.is_installed():
            raise SetupError(_NO_MODEL)
        say("No provider is configured, so Respool will serve a small open model on this machine.")
    if router.default_model and (route := router.route(router.default_model)).provider.name == LOCAL:
        embedded.start(route.model)
