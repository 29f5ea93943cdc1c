import asyncio
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from respool.errors import Conflict
from respool.history.entries import Body, UserMessage, all_blobs
from respool.history.parts import Text
from respool.store.tables import blobs, entries, sessions
from tests.support.strategies import BODIES


def test_there_is_a_strategy_for_every_kind_of_entry():
    assert set(BODIES) == set(get_args(Body))


@given(bodies=st.lists(st.one_of(*BODIES.values()), min_size=1, max_size=5))
def test_every_kind_of_entry_comes_back_as_it_went_in(db, bodies):
    def load(tx, tip_id):
        path = entries.path(tx, tip_id)
        blobs.fill(tx, (blob for entry in path for blob in all_blobs(entry.body)))
        return path

    async def round_trip():
        written = await db.write(lambda tx: entries.append(tx, None, None, bodies))
        return written, await db.read(lambda tx: load(tx, written[-1].id))

    written, loaded = asyncio.run(round_trip())
    assert loaded == written
    assert repr([entry.body for entry in loaded]) == repr(bodies)  # tells 1 from 1.0 and from True
    for entry, body in zip(loaded, bodies, strict=True):
        assert [blob.data for blob in all_blobs(entry.body)] == [blob.data for blob in all_blobs(body)]


def test_a_failing_write_takes_nothing_else_of_its_commit_with_it(db):
    def add(tx, number):
        entries.append(tx, None, None, [UserMessage((Text(str(number)),))])
        if number % 10 == 3:
            raise ValueError(number)

    async def write_together():
        outcomes = await asyncio.gather(
            *(db.write(lambda tx, n=n: add(tx, n)) for n in range(100)), return_exceptions=True
        )
        return outcomes, await db.read(lambda tx: tx.value("SELECT COUNT(*) FROM entries"))

    outcomes, count = asyncio.run(write_together())
    assert ([error.args[0] for error in outcomes if error], count) == (list(range(3, 100, 10)), 90)


def test_only_the_run_that_holds_a_session_can_move_its_head(db):
    def write_as_another_run(tx):
        session = sessions.create(tx, "response", active_run_id=1)
        sessions.advance(tx, session.id, 2, None, release=True)

    async def attempt():
        await db.write(write_as_another_run)

    with pytest.raises(Conflict):
        asyncio.run(attempt())
