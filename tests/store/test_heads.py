"""A head that no run holds moves only from where its mover saw it."""

import pytest

from respool.sessions.journal import heads
from respool.store.tables import sessions
from tests.search.support import append, said, write


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda tx, seen: heads.append(tx, seen, [said("first")]),
        lambda tx, seen: heads.give_to_run(tx, seen, 1),
    ],
    ids=["it moved", "a run took it"],
)
def test_a_move_is_refused_if_somebody_was_quicker(db, meanwhile):
    (target,) = append(db, said("elsewhere"))
    seen = write(db, lambda tx: sessions.create(tx, "conversation"))
    write(db, lambda tx: meanwhile(tx, seen))
    left = write(db, lambda tx: sessions.get(tx, seen.id))
    for move in (
        lambda tx: heads.move(tx, seen, target.id),
        lambda tx: heads.append(tx, seen, [said("second")]),
        lambda tx: heads.give_to_run(tx, seen, 2),
    ):
        with pytest.raises(heads.HeadMoved):
            write(db, move)
    assert write(db, lambda tx: sessions.get(tx, seen.id)) == left
