"""Runs the server. What can go wrong at start-up is tried first, before anything slow."""

import asyncio
import errno
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import uvicorn
import uvloop
from starlette.types import ASGIApp, Receive, Scope, Send

from respool.config import Settings
from respool.errors import SetupError
from respool.models import local
from respool.models.embedded import EmbeddedModels
from respool.models.providers import LOCAL
from respool.models.router import Router
from respool.server.app import create_app
from respool.server.http.guard import LocalAccess
from respool.server.web.sign_in import SignInLink
from respool.sessions.node.lifecycle import drain, open_node
from respool.sessions.node.node import Node
from respool.sessions.node.recovery import workspaces_in_use
from respool.store.db.database import Database
from respool.store.folder import Address, DataFolder, FolderInUse, address_in, attempts
from respool.store.opening import open_database

Say = Callable[[str], None]

# How long a client may take to read the end of its reply once the runs have ended.
_LINGER_SECONDS = 2
_IDLE_POLL_SECONDS = 0.25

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


class IdleWatch:
    """The server is in use while it has a request, a run at work or a visiting command."""

    def __init__(self, app: ASGIApp, node: Node, folder: DataFolder) -> None:
        self._app = app
        self._node = node
        self._folder = folder
        self._requests = 0
        self._last_used = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._requests += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._requests -= 1
            self._last_used = time.monotonic()

    async def unused_for(self, seconds: float) -> None:
        """Returns with the address withdrawn, so no command can find a server that is about to exit."""
        while True:
            await asyncio.sleep(_IDLE_POLL_SECONDS)
            with self._folder.without_visitors() as is_alone:
                has_work = self._node.live.are_at_work or self._node.sweeper.is_busy
                if self._requests or has_work or not is_alone:
                    self._last_used = time.monotonic()
                elif time.monotonic() - self._last_used >= seconds:
                    return self._folder.withdraw()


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


@contextmanager
def serving_in_process(settings: Settings, folder: DataFolder, say: Say) -> Iterator[Address]:
    """Its address is not published, so only this command reaches it, and any folder may be a workspace."""
    private = {"host": "127.0.0.1", "port": 0, "workspace_roots": [Path("/")], "drain_seconds": 0}
    ready: Future[None] = Future()
    finished: Future[None] = Future()

    async def serve(site: Site) -> None:
        async with serving(site, runs=False):
            ready.set_result(None)
            await asyncio.wrap_future(finished)

    with (
        open_site(
            settings.model_copy(update=private), folder, secrets.token_urlsafe(32), say, is_private=True
        ) as site,
        ThreadPoolExecutor(1) as thread,
    ):
        server = thread.submit(uvloop.run, serve(site))
        try:
            wait([ready, server], return_when=FIRST_COMPLETED)
            if ready.done():
                yield site.address
        finally:
            finished.set_result(None)
            server.result()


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
