"""Histories that are written straight to the store."""

import asyncio

from respool.history.entries import UserMessage
from respool.history.parts import Text
from respool.history.query import Query
from respool.store.search.candidates import candidates
from respool.store.search.indexing import catch_up
from respool.store.tables import entries


def said(text):
    return UserMessage((Text(text),))


def write(db, work):
    async def written():
        return await db.write(work)

    return asyncio.run(written())


def append(db, *bodies, parent=None):
    return write(db, lambda tx: entries.append(tx, parent and parent.id, None, bodies))


def index(db):
    assert asyncio.run(catch_up(db))


def proposed(db, text):
    """The ids that the index holds for `text`."""
    return write(db, lambda tx: [entry.id for entry in candidates(tx, Query(text), None, None)])
