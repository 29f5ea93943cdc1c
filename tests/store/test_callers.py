"""Access fails closed: the store does nothing until it is told for whom."""

import asyncio
from contextlib import closing

import pytest

from respool.config import Settings
from respool.history.keys import OPERATOR, Caller, Grants
from respool.store.db.errors import NoCaller
from respool.store.folder import DataFolder
from respool.store.opening import open_database
from respool.store.tables import keys, sessions


@pytest.fixture
def unnamed(database, tmp_path):
    with (
        closing(DataFolder(tmp_path / "store")) as folder,
        closing(open_database(Settings(database=database), folder, None)) as db,
    ):
        yield db


@pytest.mark.parametrize("kind", ["read", "read_slowly", "write", "erase"])
def test_a_transaction_without_a_caller_is_refused(unnamed, kind):
    began = []

    async def attempt():
        await unnamed.acting_for(OPERATOR).read(lambda tx: None)  # naming one leaves nothing behind
        await getattr(unnamed, kind)(began.append)

    with pytest.raises(NoCaller):
        asyncio.run(attempt())
    assert began == []


def test_writes_that_share_a_commit_each_keep_their_own_caller(unnamed):
    def titles(tx):
        return {each.title for each in sessions.newest(tx, sessions.Filter(), None, 100)}

    async def story():
        handles = {"operator": unnamed.acting_for(OPERATOR)}
        for name in ("a", "b"):
            key = await handles["operator"].write(lambda tx, n=name: keys.create(tx, n, n, Grants()))
            handles[name] = unnamed.acting_for(Caller(key))
        await asyncio.gather(
            *(
                db.write(lambda tx, title=name: sessions.create(tx, "native", title=title))
                for name, db in [*handles.items()] * 10
            )
        )
        return {name: await db.read(titles) for name, db in handles.items()}

    assert asyncio.run(story()) == {"operator": {"operator", "a", "b"}, "a": {"a"}, "b": {"b"}}
