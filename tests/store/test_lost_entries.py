"""A history that lacks an entry gives an error. It is never shown with a hole, and no walk of it is endless."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from respool.history.entries import UserMessage
from respool.history.parts import Text
from respool.sessions.core.contexts import load_context
from respool.store.db.errors import Damaged
from respool.store.tables import entries

pytestmark = pytest.mark.sqlite_only

SAID = UserMessage((Text("a"),))
LOST_TIP = "DELETE FROM entries WHERE id = 3; UPDATE sqlite_sequence SET seq = 2 WHERE name = 'entries'"


def run(transaction, work):
    async def wait():
        return await transaction(work)

    return asyncio.run(wait())


@pytest.fixture
def damage(db, tmp_path):
    run(db.write, lambda tx: entries.append(tx, None, None, [SAID] * 3))
    with closing(sqlite3.connect(tmp_path / "store/respool.db")) as database:
        yield database.executescript


@pytest.mark.parametrize(
    "loss", [LOST_TIP, "DELETE FROM entries WHERE id = 2", "UPDATE entries SET parent_id = 3 WHERE id = 3"]
)
def test_a_context_that_lacks_an_entry_is_refused(db, damage, loss):
    damage(loss)
    with pytest.raises(Damaged, match="an entry of this history is missing"):
        run(db.read, lambda tx: load_context(tx, 3))


def test_an_entry_does_not_take_the_id_of_its_lost_parent(db, damage):
    damage(LOST_TIP)
    with pytest.raises(Damaged, match="an entry of this history is missing"):
        run(db.write, lambda tx: entries.append(tx, 3, None, [SAID]))
