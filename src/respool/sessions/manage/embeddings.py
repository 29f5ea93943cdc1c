"""Embeddings: a model call that belongs to no session, and leaves only its cost."""

import asyncio
from dataclasses import dataclass

import orjson

from respool import long_json
from respool.context.tokens import PROSE_BYTES
from respool.models.client import Models
from respool.models.embeddings import require_embeddings
from respool.models.failover import Attempt
from respool.safe_json import JsonObject
from respool.sessions.core import access
from respool.sessions.core.spending import Estimate, billed
from respool.sessions.runs.admission import Admission
from respool.store.db.database import Database


@dataclass(frozen=True, slots=True)
class Embedder:
    """Passes requests for embeddings on, within their key's limits, and bills them."""

    admission: Admission
    models: Models

    async def embed(self, db: Database, request: JsonObject, size: int, end_user: str | None) -> bytes:
        """The provider's reply, once its cost is stored. Raises `ModelError` if there is none. `size` is in bytes."""

        async def ask(attempt: Attempt) -> bytes:
            require_embeddings(attempt.route)
            dumps = long_json.dumps if size > long_json.LONG_BYTES else orjson.dumps
            body = await asyncio.to_thread(dumps, request | {"model": attempt.route.model})
            return await self.models.embed(attempt.route, body, charges.append)

        access.require_model(db.caller, self.models.router, request["model"])
        route = self.models.router.resolve(request["model"])
        require_embeddings(route)
        estimate = Estimate(route.name, size // PROSE_BYTES, 0, (await self.models.profiles.of(route)).price)
        release = await self.admission.admit_unstored(db)
        try:
            async with billed(db, estimate, None, end_user) as charges:
                return await self.models.failover.answer(route, ask)
        finally:
            release()
