import asyncio
from random import Random

import pytest

from respool.history import words
from respool.history.entries import ToolResult
from respool.history.parts import Blob
from respool.store.search import index as search
from respool.store.search import indexing, segments
from tests.search.support import append, index, proposed, said, write

pytestmark = pytest.mark.sqlite_only

# The index stores a word without the start that it shares with the one before.
SECRET, TRACE = "zqxsecretword", b"secretword"


def filler(random, count):
    return [said(" ".join(f"w{random.randrange(20_000)}" for _ in range(60)) + " kept") for _ in range(count)]


def delete(tx, doomed):
    search.forget(tx, doomed)
    for entry in reversed(doomed):
        tx.run("DELETE FROM entry_blobs WHERE entry_id = ?", entry.id)
        tx.run("DELETE FROM entries WHERE id = ?", entry.id)


def purge(db):
    while write(db, search.purge_step):
        pass


def pages(db):
    rows = write(
        db, lambda tx: tx.rows("SELECT block FROM search_data UNION ALL SELECT term FROM search_idx")
    )
    return b"".join(block for (block,) in rows)


@pytest.mark.parametrize("size", [0, 1, 40])
def test_forgotten_words_leave_every_page_while_indexing_goes_on(db, monkeypatch, size):
    monkeypatch.setattr(search, "PURGE_STEP_PAGES", 16)
    random, kept = Random(size), []

    def grow():
        kept.extend(append(db, *filler(random, random.randint(0, size))))
        index(db)

    for _ in range(12):
        doomed = append(db, said(SECRET), ToolResult("call", (), whole=Blob.of(f"{SECRET}2".encode())))
        for _ in range(random.randint(1, 4)):
            grow()
        assert TRACE in pages(db)
        write(db, lambda tx, doomed=doomed: delete(tx, doomed))
        while write(db, search.purge_step):
            if random.random() < 0.3:
                grow()
        assert TRACE not in pages(db)
    index(db)
    assert proposed(db, "kept") == [entry.id for entry in reversed(kept)]


def test_a_large_index_is_purged_in_steps_and_not_rebuilt(db, monkeypatch):
    monkeypatch.setattr(search, "PURGE_STEP_PAGES", 4)
    doomed = append(db, said(SECRET))
    kept = append(db, *filler(Random(0), 600))
    index(db)
    assert write(db, lambda tx: delete(tx, doomed) or search.purge_step(tx))
    purge(db)
    assert TRACE not in pages(db)
    assert write(db, search.indexed_id) == kept[-1].id


def test_the_index_is_emptied_before_purges_add_too_many_levels(db, monkeypatch):
    monkeypatch.setattr(segments, "MAX_LEVELS", 0)
    doomed = append(db, said(SECRET))
    append(db, *filler(Random(0), 600))
    index(db)
    write(db, lambda tx: delete(tx, doomed))
    purge(db)
    assert write(db, search.indexed_id) == 0


def test_an_entry_deleted_while_its_words_were_being_split_is_never_indexed(db):
    doomed = append(db, said(SECRET))
    batch = write(db, lambda tx: search.next_batch(tx, doomed[0].id))
    write(db, lambda tx: delete(tx, doomed))
    write(db, lambda tx: search.add(tx, batch))
    assert TRACE not in pages(db)


def test_a_damaged_index_can_be_rebuilt(db):
    (entry,) = append(db, said("needle"))
    index(db)
    write(db, lambda tx: tx.run("UPDATE search_data SET block = x'ffffffffffffffff'"))
    assert asyncio.run(indexing.rebuild(db))
    assert proposed(db, "needle") == [entry.id]


def test_an_index_made_by_other_rules_is_replaced(db, monkeypatch):
    doomed, kept = append(db, said(SECRET)), append(db, said("needle"))
    index(db)
    monkeypatch.setattr(words, "RULES", "newer")
    write(db, lambda tx: delete(tx, doomed))
    assert TRACE not in pages(db)
    index(db)
    assert proposed(db, "needle") == [kept[0].id]


def test_an_entry_of_too_many_words_costs_the_index_little_and_is_still_proposed(db):
    many = " ".join(f"w{number}" for number in range(search.MAX_KEYS + 1))
    huge, small = append(db, said(many), said("w7 alone"))
    index(db)
    assert len(pages(db)) < 1000
    assert (proposed(db, "w7"), proposed(db, "w49999 w5")) == ([small.id, huge.id], [huge.id])
    write(db, lambda tx: delete(tx, [huge, small]))
    assert proposed(db, "w7") == []


def test_a_batch_of_many_entries_is_one_segment(db):
    append(db, *[said("needle")] * 450)
    index(db)
    assert write(db, lambda tx: tx.value("SELECT COUNT(DISTINCT segid) FROM search_idx")) == 1


@pytest.mark.parametrize(
    "more",
    [
        [said("short")] * search.BATCH_ENTRIES,
        [said(Random(0).randbytes(300_000).hex())],
        [ToolResult("call", (), whole=Blob.of(b"long " * 100_000))],
    ],
    ids=["many entries", "a long message", "a long result"],
)
def test_the_background_waits_for_a_whole_batch(db, more):
    (first,) = append(db, said("needle"))
    assert asyncio.run(indexing.follow(db))
    assert write(db, search.indexed_id) == 0
    append(db, *more)
    assert asyncio.run(indexing.follow(db))
    assert write(db, search.indexed_id) > first.id
