"""Runs the server. What can go wrong at start-up is tried first, before anything slow."""

import asyncio
import errno
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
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
from respool.processes import open_files
from respool.server.app import create_app
from respool.server.http.connections import Connections, HttpConnection, WebSocketConnection, close_stalled
from respool.server.http.guard import LocalAccess
from respool.server.web.link import SignInLink
from respool.sessions.node.bridges import running_bridges
from respool.sessions.node.lifecycle import drain, open_node
from respool.sessions.node.node import Node
from respool.sessions.node.recovery import workspaces_in_use
from respool.sessions.responses.sealing import Sealer
from respool.sessions.responses.turn import StreamListener
from respool.store.db.database import Database
from respool.store.folder import Address, DataFolder, FolderInUse, address_in, retry_while_busy, wanting
from respool.store.opening import open_database

Notify = Callable[[str], None]

# How long a client may take to read the end of its reply once the runs have ended.
_LINGER_SECONDS = 2
_IDLE_POLL_SECONDS = 0.25

# Open files: the server's own, and a run's connection to its provider and its pipes to a process.
_OWN_FILES = 128
_FILES_PER_RUN = 4
# The rest are idle, still sending their headers, or being told 429.
_CONNECTIONS_PER_REQUEST = 1.5
_SPARE_CONNECTIONS = 64

_NO_MODEL = (
    "No model is configured. Set a provider's key (such as OPENAI_API_KEY), pass --upstream URL or "
    "--model ollama/NAME, or install Respool with its `local` extra for an embedded model."
)


@dataclass(frozen=True, slots=True)
class PreparedServer:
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
        url_host = f"[{host}]" if ":" in host else host
        return f"http://{url_host}:{self.listener.getsockname()[1]}"

    @property
    def address(self) -> Address:
        return Address(self.url, self.secret, os.getpid(), exits_when_idle=self.idle_seconds is not None)


class IdleMonitor:
    """Middleware that notices when the server has no request, no run at work and no visiting command."""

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
            with self._folder.if_unused() as is_alone:
                has_work = self._node.live.are_at_work or self._node.sweeper.is_busy
                if self._requests or has_work or not is_alone:
                    self._last_used = time.monotonic()
                elif self._folder.is_wanted() or self._has_waited(seconds):
                    return self._folder.withdraw()

    def _has_waited(self, seconds: float) -> bool:
        """An open agent's next prompt should not have to wait for a server to start."""
        return time.monotonic() - self._last_used >= seconds and not self._node.recordings.has_open_agent


@contextmanager
def prepare(
    settings: Settings, notify: Notify, idle_seconds: float | None = None
) -> Iterator[PreparedServer]:
    """Opens all that the server needs, or raises `SetupError`. Blocks while an embedded default model downloads.

    A background server may be wanted for another agent, so it loads that model only on first use.
    """
    settings = _within_open_files(settings, notify)
    with closing(_take_folder(settings.data, notify, waits_for_server=idle_seconds is None)) as folder:
        token = settings.token.get_secret_value() if settings.token else folder.token()
        with _open_server(settings, folder, token, notify) as prepared:
            if idle_seconds is None:
                _start_default_model(prepared.router, prepared.embedded, notify)
            yield replace(prepared, idle_seconds=idle_seconds)


@contextmanager
def _open_server(
    settings: Settings, folder: DataFolder, token: str, notify: Notify, *, is_private: bool = False
) -> Iterator[PreparedServer]:
    router = Router(settings, os.environ)
    with (
        _listen(settings.host, settings.port) as listener,
        closing(open_database(settings, folder, None if is_private else token)) as db,
        closing(EmbeddedModels(settings.context_window, notify)) as embedded,
    ):
        yield PreparedServer(settings, listener, folder, db, token, router, embedded, SignInLink(token))


@asynccontextmanager
async def serving(prepared: PreparedServer, *, runs: bool = True) -> AsyncIterator[IdleMonitor]:
    """Take requests until the block ends. Then let runs finish for a while, and interrupt the rest."""
    if prepared.idle_seconds is not None:  # the roots that commands granted died with the last server
        prepared.settings.workspace_roots.extend(await workspaces_in_use(prepared.db))
    is_temporary = prepared.idle_seconds is not None
    async with open_node(
        prepared.settings,
        prepared.db,
        prepared.router,
        prepared.embedded,
        _background_streamer,
        runs=runs,
        is_temporary=is_temporary,
    ) as node:
        node.environments.is_shared = prepared.idle_seconds is not None
        api = create_app(node, prepared.token, prepared.link, loads_ahead=runs and not is_temporary)
        app = IdleMonitor(LocalAccess(api, prepared.secret, prepared.token), node, prepared.folder)
        server = _Server(_uvicorn_config(app, prepared.settings))
        task = asyncio.create_task(server.serve([prepared.listener]))
        try:
            if runs:
                prepared.folder.publish(prepared.address)
            async with running_bridges(node, prepared.url) if runs and not is_temporary else nullcontext():
                yield app
        finally:
            prepared.folder.withdraw()
            server.stopping.set()
            await drain(node)
            await asyncio.wait([task], timeout=_LINGER_SECONDS)
            server.force_exit = True
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await task


@contextmanager
def serving_in_process(settings: Settings, folder: DataFolder, notify: Notify) -> Iterator[Address]:
    """Runs a server inside a command, for a data folder that has none. It starts no runs and loads no model.

    Its address is not published, so only this command reaches it, and any folder may be a workspace.
    """
    private = {"host": "127.0.0.1", "port": 0, "workspace_roots": [Path("/")], "drain_seconds": 0}
    token = secrets.token_urlsafe(32)
    ready: Future[None] = Future()
    finished: Future[None] = Future()

    async def serve(prepared: PreparedServer) -> None:
        async with serving(prepared, runs=False):
            ready.set_result(None)
            await asyncio.wrap_future(finished)

    with (
        _open_server(settings.model_copy(update=private), folder, token, notify, is_private=True) as prepared,
        ThreadPoolExecutor(1) as thread,
    ):
        server = thread.submit(uvloop.run, serve(prepared))
        try:
            wait([ready, server], return_when=FIRST_COMPLETED)
            if ready.done():
                yield prepared.address
        finally:
            finished.set_result(None)
            server.result()


def _background_streamer(sealer: Sealer | None) -> StreamListener:
    """This blocks while it loads the Responses door."""
    from respool.server.responses.streamer import background_streamer

    return background_streamer(sealer)


def _take_folder(path: Path, notify: Notify, *, waits_for_server: bool) -> DataFolder:
    """Waits for a command that has the folder open, and perhaps for a server that exits when idle."""
    with wanting(path) if waits_for_server else nullcontext():
        for _ in retry_while_busy(path, notify):
            with suppress(FolderInUse):
                return DataFolder(path)
            holder = address_in(path)
            if holder and not (holder.exits_when_idle and waits_for_server):
                break
    raise FolderInUse(path)


def _within_open_files(settings: Settings, notify: Notify) -> Settings:
    """Raise the limit on open files. If it stays too low, lower ours, so that a 429 comes before it."""
    fixed = _OWN_FILES + _SPARE_CONNECTIONS
    needed = (
        fixed + int(settings.max_requests * _CONNECTIONS_PER_REQUEST) + settings.max_runs * _FILES_PER_RUN
    )
    allowed = open_files.raise_limit(needed)
    if allowed >= needed:
        return settings
    share = (allowed - fixed) / (needed - fixed)
    requests, runs = (max(int(each * share), 1) for each in (settings.max_requests, settings.max_runs))
    notify(
        f"Only {allowed} files may be open, so `max_requests` is {requests} and `max_runs` is {runs}. "
        f"Raise the hard limit to {needed} (`ulimit -Hn`, or `LimitNOFILE` for a service)."
    )
    return settings.model_copy(update={"max_requests": requests, "max_runs": runs})


def _uvicorn_config(app: ASGIApp, settings: Settings) -> uvicorn.Config:
    connections = Connections(int(settings.max_requests * _CONNECTIONS_PER_REQUEST) + _SPARE_CONNECTIONS)
    return uvicorn.Config(
        app,
        http=partial(HttpConnection, others=connections),  # type: ignore[arg-type]
        ws=WebSocketConnection,
        ws_max_size=settings.max_body_bytes,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
    )


class _Server(uvicorn.Server):
    """A uvicorn server that stops at once if it has nothing to finish. uvicorn's own polls, and then sleeps."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        ticking = asyncio.create_task(super().main_loop())  # keeps the Date header true
        closing_stalled = asyncio.create_task(close_stalled(self.server_state.connections))
        try:
            await self.stopping.wait()
        finally:
            closing_stalled.cancel()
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
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        message = f"Cannot listen on {host}:{port} ({error.strerror}). Check --host and --port."
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use. Stop what is using it, or choose another with --port."
        raise SetupError(message) from None


def _start_default_model(router: Router, embedded: EmbeddedModels, notify: Notify) -> None:
    if router.is_unconfigured:
        if not local.is_installed():
            raise SetupError(_NO_MODEL)
        notify("No provider is configured, so Respool will serve a small open model on this machine.")
    for note in router.notes:
        notify(note)
    route = router.route(router.default_model) if router.default_model else None
    if route and route.provider.name == LOCAL:
        embedded.start(route.model)
