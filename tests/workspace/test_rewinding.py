import os

import pytest

from respool.workspace.changes import Step, decode_moves, encode_moves
from tests.workspace.bench import Link, clean_up, refused, state, write

ODD = os.fsdecode(b"caf\xe9 \n.txt")


def conflicts(plan):
    return {conflict.path: conflict.reason for conflict in plan.conflicts}


def test_every_kind_of_change_is_undone_and_the_undoing_too(bench):
    bench.write(
        {
            "edit": "1",
            "gone/x": "x",
            "mode": "m",
            "swap": "f",
            "tree/a/b": "b",
            "link": Link("edit"),
            ODD: "o",
        }
    )
    start = bench.state()
    turn = bench.turn(
        {
            "edit": "2",
            "gone": None,
            "mode": 0o700,
            "swap": {},
            "swap/in": "i",
            "tree": "f",
            "link": Link("/"),
            ODD: None,
        }
        | {"new/empty": {}, "new": 0o750}
    )
    end = bench.state()

    moves = bench.plan(turn).moves
    assert decode_moves(encode_moves(moves)) == moves
    assert {move.path: move.action for move in moves}.items() >= {
        "edit": "restore",
        "gone": "create",
        "new": "delete",
    }.items()
    undo = bench.rewind(turn)
    assert bench.state() == start
    bench.rewind(undo)
    assert bench.state() == end


def test_edits_between_turns_to_other_files_stay(bench):
    first = bench.turn({"a": "1"})
    bench.write({"mine": "hand"})
    second = bench.turn({"a": "2", "b": "2"})
    bench.write({"later": "hand"})
    bench.rewind(second, first)
    assert set(bench.state()) == {"mine", "later"}


def test_a_folder_that_the_user_added_and_ignored_afterwards_stays(bench):
    turn = bench.turn({"code": "1"})
    bench.write({"data/big": "precious", ".gitignore": "data/"})
    bench.rewind(turn)
    assert set(bench.state()) == {".gitignore", "data", "data/big"}


def test_a_turn_that_stops_ignoring_a_folder_has_not_made_it(bench):
    bench.write({"data/big": "precious", ".gitignore": "data/"})
    start = bench.state()
    turn = bench.turn({".gitignore": ""})
    assert [move.path for move in bench.plan(turn).moves] == [".gitignore"]
    bench.rewind(turn)
    assert bench.state() == start


def test_a_turn_that_starts_ignoring_a_file_has_not_deleted_it(bench):
    bench.restart(hold_ignored=False)
    bench.write({"notes": "1"})
    plan = bench.plan(bench.turn({".gitignore": "notes", "notes": "2"}))
    assert ([move.path for move in plan.moves], plan.conflicts, plan.uncovered) == (
        [".gitignore"],
        (),
        ("notes",),
    )


@pytest.mark.parametrize("path", [".env", "build/deep/out", "build/new/out", "src/.env"])
def test_an_ignored_file_that_a_tool_wrote_is_put_back(bench, path):
    bench.write(
        {".gitignore": ".env\nbuild", ".env": "1", "src/.env": "1", "build/deep/out": "1", "build/other": "1"}
    )
    start, first = bench.state(), bench.take()
    before = bench.run(bench.snapshots.amend(first.id, bench.root, path))
    assert before == bench.take([path])
    bench.write({path: "2"})
    turn = Step(bench.take([path]).id, before.id)
    assert bench.plan(turn).uncovered == ()
    bench.rewind(turn)
    assert bench.state() == start


@pytest.mark.parametrize("path", ["covered", "absent", "covered/below", ".git/config", "../outside", ""])
def test_amending_a_path_that_was_not_ignored_changes_nothing(bench, path):
    bench.write({"covered": "1", ".git/config": "1"})
    before = bench.take()
    bench.write({"covered": "2", "absent": "2"})
    assert bench.run(bench.snapshots.amend(before.id, bench.root, path)) == before


def test_a_later_edit_is_a_conflict_and_overwriting_it_can_be_undone(bench):
    bench.write({"a": "0", "b": "0"})
    turn = bench.turn({"a": "1", "b": "1"})
    bench.write({"a": "by hand, in no snapshot"})
    assert conflicts(bench.plan(turn)) == {"a": "changed_since"}

    bench.rewind(turn, policy="skip")
    skipped = bench.state()
    assert (skipped["a"][2], skipped["b"][2]) == (b"by hand, in no snapshot", b"0")
    undo = bench.rewind(turn, policy="overwrite")
    assert bench.state()["a"][2] == b"0"
    bench.sql(lambda tx: clean_up(tx, keep=(undo.from_id, undo.to_id)))
    bench.rewind(undo)
    assert bench.state() == skipped


def test_an_edit_between_two_turns_is_a_conflict(bench):
    first = bench.turn({"a": "1"})
    bench.write({"a": "hand"})
    second = bench.turn({"a": "2"})
    assert conflicts(bench.plan(second, first)) == {"a": "changed_between"}
    assert conflicts(bench.plan(second)) == {}


@pytest.mark.parametrize(("contested", "paths"), [(True, "ab"), (frozenset("ax"), "a"), (frozenset(), "")])
def test_contested_paths_are_conflicts_unless_they_are_at_their_target(bench, contested, paths):
    turn = bench.turn({"a": "1", "b": "1", "c": "1"})
    bench.write({"c": None})
    assert conflicts(bench.plan(Step(turn.from_id, turn.to_id, contested))) == dict.fromkeys(
        paths, "contested"
    )


@pytest.mark.parametrize("policy", [None, "overwrite"])
def test_a_new_folder_that_holds_someone_elses_file_stays(bench, policy):
    turn = bench.turn({"new/deep/ours": "1", "new/other/ours": "1"})
    bench.write({"new/deep/theirs": "hand"})
    bench.rewind(turn, policy=policy)
    assert set(bench.state()) == {"new", "new/deep", "new/deep/theirs"}


def test_a_new_folder_follows_the_conflict_in_it(bench):
    turn = bench.turn({"new/deep/file": "1"})
    bench.write({"new/deep/file": "hand"})
    assert (conflicts(bench.plan(turn)), bench.plan(turn).moves) == ({"new/deep/file": "changed_since"}, ())
    bench.rewind(turn, policy="overwrite")
    assert bench.state() == {}


def test_someone_elses_file_comes_back_with_the_folder_that_one_turn_made_and_another_removed(bench):
    first = bench.turn({"new/ours": "1"})
    bench.write({"new/theirs": "hand"})
    bench.rewind(bench.turn({"new": None}), first)
    assert set(bench.state()) == {"new", "new/theirs"}


def test_a_folder_that_the_user_removed_comes_back_only_by_overwriting(bench):
    bench.write({"a/b/file": "0"})
    turn = bench.turn({"a/b/file": None})
    bench.write({"a": None})
    assert (conflicts(bench.plan(turn)), bench.plan(turn).moves) == ({"a/b/file": "no_folder"}, ())
    undo = bench.rewind(turn, policy="overwrite")
    assert bench.state()["a/b/file"][2] == b"0"
    bench.rewind(undo)
    assert bench.state() == {}


@pytest.mark.parametrize("edit", [{"src/a": "1"}, {"src/new": "1"}, {"src/a": None}])
def test_a_folder_replaced_by_a_link_is_refused(bench, edit):
    write(bench.home, {"outside/a": "1", "outside/new": "1"})
    outside = state(bench.home / "outside")
    bench.write({"src/a": "0"})
    turn = bench.turn(edit)
    moves = bench.plan(turn).moves
    bench.write({"src": Link("../outside")})

    assert set(conflicts(bench.plan(turn))) == set(edit)
    with refused("path_blocked", "src is now a symbolic link"):
        bench.rewind(turn, policy="overwrite")
    assert bench.apply(moves) == list(edit)
    assert state(bench.home / "outside") == outside


def test_a_link_that_a_turn_put_in_a_folders_place_is_undone(bench):
    write(bench.home, {"outside/a": "theirs"})
    bench.write({"src/a": "0"})
    start = bench.state()
    bench.rewind(bench.turn({"src": Link("../outside")}))
    assert (bench.state(), (bench.home / "outside/a").read_text()) == (start, "theirs")


def test_a_workspace_replaced_by_a_link_is_refused(bench):
    turn = bench.turn({"a": "1"})
    bench.root.symlink_to(bench.root.rename(bench.home / "moved"))
    with refused("workspace_unavailable", "symbolic link"):
        bench.plan(turn)


@pytest.mark.parametrize(
    ("edit", "code"), [({"a": "x" * 101}, "would_lose_data"), ({"a": {}, "a/mine": "x"}, "path_blocked")]
)
def test_overwriting_never_destroys_what_cannot_be_brought_back(bench, edit, code):
    bench.restart(max_file_bytes=100)
    bench.write({"a": "0"})
    turn = bench.turn({"a": "1"})
    bench.write(edit)
    with refused(code, "Cannot restore a: "):
        bench.rewind(turn, policy="overwrite")


def test_an_edit_after_the_plan_is_refused_by_the_check_and_spared_by_the_restore(bench):
    bench.write({"a": "0"})
    moves = bench.plan(bench.turn({"a": "1", "b": "1", "c": "1", "d": {}})).moves
    bench.write({"a": "hand", "b": "hand", "d/x": "hand"})
    with refused("workspace_changed"):
        bench.check(moves)
    assert bench.apply(moves) == ["a", "b", "d"]
    assert {path: node[2] for path, node in bench.state().items()} == {"d": None} | dict.fromkeys(
        ["a", "b", "d/x"], b"hand"
    )


def test_a_snapshot_that_is_gone_or_failed_is_refused(bench):
    bench.write({"a": "0"})
    turn = bench.turn({"a": "1"})
    moves = bench.plan(turn).moves
    failed = bench.run(bench.snapshots.take(bench.home / "nowhere"))
    with refused("snapshot_failed", "nowhere: No such file"):
        bench.plan(Step(turn.from_id, failed.id))

    bench.sql(clean_up)
    assert bench.run(bench.snapshots.get(turn.to_id)) is None
    with refused("snapshot_gone"):
        bench.plan(turn)
    with refused("snapshot_gone"):
        bench.check(moves)


def test_a_snapshot_is_exported_only_into_an_empty_folder(bench):
    bench.write({"a": "1"})
    with refused("folder_not_empty"):
        bench.run(bench.snapshots.export(bench.take().id, bench.root))
    with refused("path_unwritable"):
        bench.run(bench.snapshots.export(bench.take().id, bench.root / "a"))
