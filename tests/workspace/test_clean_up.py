"""Clean-up may run at any moment, and no snapshot is the worse for it."""

import asyncio

import pytest

from respool.store.tables import snapshots as stored
from respool.workspace import blocking_store as vault
from tests.workspace.bench import clean_up

pytestmark = pytest.mark.usefixtures("trusting")

FILES = {f"{n % 3}/{n}": str(n) for n in range(60)}


def test_clean_up_frees_just_what_no_snapshot_reaches(bench):
    bench.write(FILES)
    first, start = bench.take(), bench.state()
    blobs = bench.count("COUNT(*) FROM blobs")
    bench.turn({"0/0": "other", "new/file": "other too"})
    bench.sql(lambda tx: clean_up(tx, keep=[first.id]))
    assert (bench.count("COUNT(*) FROM blobs"), bench.exported(first)) == (blobs, start)
    bench.sql(clean_up)
    assert bench.count("COUNT(*) FROM blobs") == bench.count("COUNT(*) FROM blob_refs") == 0


@pytest.mark.parametrize("edit", [{}, {"0/0": "other"}])
def test_the_stat_cache_does_not_outlive_its_blobs(bench, edit):
    bench.write(FILES)
    bench.take()
    bench.sql(clean_up)
    bench.write(edit)
    assert bench.exported(bench.take()) == bench.state()


def test_a_snapshot_survives_a_clean_up_before_each_of_its_transactions(bench, monkeypatch):
    bench.write(FILES)
    first = bench.take()
    bench.write(dict.fromkeys(list(FILES)[::2], "edited"))
    write = bench.db.write

    def write_after_a_clean_up(work, **options):
        write(lambda tx: clean_up(tx, keep=range(first.id + 1, first.id + 9)))  # new ones have their grace
        return write(work, **options)

    with monkeypatch.context() as patch:
        patch.setattr(vault, "BATCH_BLOBS", 7)
        patch.setattr(bench.db, "write", write_after_a_clean_up)
        snapshot = bench.take()
    assert bench.exported(snapshot) == bench.state()
    assert bench.count("COUNT(*) FROM blob_holds") == 0


def test_a_file_with_the_bytes_of_a_listing_does_not_stand_in_for_it(bench):
    bench.write({"a": "content"})
    first = bench.take()
    listing = bench.sql(lambda tx: stored.read_blob(tx, stored.get(tx, first.id).root))
    bench.sql(clean_up)
    bench.write({"a": listing})
    bench.take()
    bench.write({"a": "content"})
    last = bench.take()
    bench.sql(lambda tx: clean_up(tx, keep=[last.id]))
    assert bench.exported(last) == bench.state()


def test_a_cancelled_snapshot_stops_and_holds_nothing(bench, monkeypatch):
    async def cancel_at_the_first_write():
        task, write = asyncio.create_task(bench.snapshots.take(bench.root)), bench.db.write

        def cancel_and_write(work, **options):
            monkeypatch.setattr(bench.db, "write", write)
            task.cancel()
            return write(work, **options)

        monkeypatch.setattr(bench.db, "write", cancel_and_write)
        await asyncio.wait([task])
        return task

    bench.write(FILES)
    monkeypatch.setattr(vault, "BATCH_BLOBS", 7)
    assert bench.run(cancel_at_the_first_write()).cancelled()
    assert bench.count("COUNT(*) FROM snapshots") == bench.count("COUNT(*) FROM blob_holds") == 0


def test_what_a_crash_left_half_written_goes_after_the_grace_period(bench, monkeypatch):
    bench.sql(lambda tx: stored.put_blobs(tx, [stored.PackedBlob(b"hash", 0, b"\0", frozenset())], holder=1))
    bench.sql(clean_up)
    assert bench.count("COUNT(*) FROM blobs") == 1
    monkeypatch.setattr(stored, "GRACE_MS", -1000)
    bench.sql(clean_up)
    assert bench.count("COUNT(*) FROM blobs") == 0
