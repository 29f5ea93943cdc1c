"""Plans: what binds a confirmation to the preview that it was given for.

A plan is a digest of all that an action would do. Nothing is stored: the action works it out again, and compares.
"""

import asyncio
import hmac
import json
from dataclasses import fields
from typing import Any

from respool.errors import Conflict
from respool.store.db.database import Database
from respool.store.tables import sealing_key


class PlanChanged(Conflict):
    """The action would now do something other than what its dry run showed. `preview` is a new dry run."""

    def __init__(self, message: str, preview: object = None) -> None:
        super().__init__(message, param="plan", code="plan_changed")
        self.preview = preview


async def plan_of(db: Database, *facts: object) -> str:
    return await asyncio.to_thread(digest, await key_of(db), facts)


async def key_of(db: Database) -> bytes:
    """Digests are keyed, since a plain hash of a short secret file would give that file away."""
    return await db.read(sealing_key.find) or await db.write(sealing_key.make, is_vital=True)


def digest(key: bytes, facts: object) -> str:
    """The plan for some values: dataclasses, bytes, and what JSON can say. This blocks."""
    return f"plan_{hmac.digest(key, _spelled_out(facts), 'sha256')[:16].hex()}"


def _spelled_out(facts: object) -> bytes:
    def plain(value: Any) -> object:
        return (
            value.hex() if isinstance(value, bytes) else [getattr(value, each.name) for each in fields(value)]
        )

    return json.dumps(facts, sort_keys=True, default=plain).encode()
