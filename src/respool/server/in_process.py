"""A server inside a command, for a data folder that has none running. It starts no runs and loads no model."""

import asyncio
import secrets
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import uvloop

from respool.config import Settings
from respool.server.serve import Say, Site, open_site, serving
from respool.store.folder import Address, DataFolder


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
