"""Runs the server. What can go wrong at start-up is tried first, before anything slow."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass

import uvicorn

from respool.config import Settings
from respool.errors import SetupError
from respool.models import local
from respool.models.embedded import EmbeddedModels
from respool.models.providers import LOCAL
from respool.models.router import Router
from respool.server.app import create_app
from respool.sessions.lifecycle import drain, open_runtime
from respool.store.database import Database
from respool.store.folder import DataFolder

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

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.settings.host, self.settings.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.listener.getsockname()[1]}"


@contextmanager
def prepare(settings: Settings, say: Say) -> Iterator[Site]:
    """Raises `SetupError`. Blocks while the embedded model downloads, if that is the default."""
    router = Router(settings, os.environ)
    with ExitStack() as stack:
        folder = stack.enter_context(closing(DataFolder(settings.data)))
        listener = stack.enter_context(_listen(settings.host, settings.port))
        db = stack.enter_context(closing(Database(folder.database)))
        token = settings.token.get_secret_value() if settings.token else folder.token()
        embedded = stack.enter_context(closing(EmbeddedModels(settings.context_window, say)))
        _start_default_model(router, embedded, say)
        yield Site(settings, listener, folder, db, token, router, embedded)


@asynccontextmanager
async def serving(site: Site) -> AsyncIterator[None]:
    """Take requests until the block ends. Then let runs finish for a while, and interrupt the rest."""
    async with open_runtime(site.settings, site.db, site.router, site.embedded) as runtime:
        config = uvicorn.Config(
            create_app(runtime, site.token),
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
        )
        server = _Server(config)
        task = asyncio.create_task(server.serve([site.listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await drain(runtime)
            await asyncio.wait([task], timeout=_LINGER_SECONDS)
            server.force_exit = True
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await task


class _Server(uvicorn.Server):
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
