"""Embeddings: a model call that belongs to no session, and leaves only its cost."""

import asyncio
from dataclasses import dataclass

import orjson

from respool.history.usage import Charge
from respool.models.client import Models
from respool.models.embeddings import require_embeddings
from respool.models.failover import Attempt
from respool.models.providers import Route
from respool.safe_json import JsonObject
from respool.sessions.runs.admission import Admission
from respool.store.db.database import Database
from respool.store.tables import ledger
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class Embedder:
    """Passes requests for embeddings on, within their key's limits, and bills them."""

    admission: Admission
    models: Models

    async def embed(self, db: Database, request: JsonObject) -> bytes:
        """The provider's reply, once its cost is stored. Raises `ModelError` if there is none."""
        route = self.models.router.resolve(request["model"])
        require_embeddings(route)
        release = await self.admission.admit_unstored(db)
        try:
            return await self._call(db, route, request)
        finally:
            release()

    async def _call(self, db: Database, route: Route, request: JsonObject) -> bytes:
        async def ask(attempt: Attempt) -> bytes:
            require_embeddings(attempt.route)
            body = await asyncio.to_thread(orjson.dumps, request | {"model": attempt.route.model})
            return await self.models.embed(attempt.route, body, charges.append)

        charges: list[Charge] = []
        try:
            return await self.models.failover.answer(route, ask)
        finally:
            if charges:
                await uninterrupted(
                    db.write(lambda tx: ledger.record(tx, charges, None, None), is_vital=True)
                )
