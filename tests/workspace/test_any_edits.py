"""Random turns, hand edits, rewinds and undos, against a model that is a dict of paths."""

import os
import random

import pytest

from respool.errors import Conflict
from respool.workspace import trees
from respool.workspace.changes import Step
from tests.workspace.bench import Link, clean_up

PATHS = ["a", "b", "c", "a/a", "a/b", "a/c", "b/a", "a/a/a", "a/a/b", "b/a/a"]
CONTENTS = ["1", "2", "3", None, None, {}, Link("a"), Link("/nowhere"), 0o700, 0o755]
SEEDS = int(os.environ.get("SEEDS", 8))


def edit_at_random(bench, chance):
    for path in chance.choices(PATHS, k=chance.randint(1, 3)):
        found, content = bench.state(), chance.choice(CONTENTS)
        is_reachable = all(
            kind == "folder" for other, (kind, _, _) in found.items() if path.startswith(f"{other}/")
        )
        if is_reachable and (not isinstance(content, int) or found.get(path, ("link",))[0] != "link"):
            bench.write({path: content})


def files(found):
    return {path: node for path, node in found.items() if node[0] != "folder"}


def model(now, transitions):
    """Each touched path's target, and the paths that someone else changed."""
    targets, expected, doubtful = {}, {}, set()
    for old, new in transitions:
        for path in old.keys() | new.keys():
            if old.get(path) != new.get(path):
                expected.setdefault(path, old.get(path))
                if targets.get(path, old.get(path)) != old.get(path) or expected[path] != now.get(path):
                    doubtful.add(path)
                targets[path] = new.get(path)
    return targets, doubtful


def rewind_and_compare(bench, turns, policy):
    now, steps = bench.state(), [step for step, _ in turns]
    targets, doubtful = model(now, [transition for _, transition in turns])
    conflicts = {conflict.path: conflict for conflict in bench.plan(*steps).conflicts}
    try:
        undo = bench.rewind(*steps, policy=policy)
    except Conflict as error:
        assert (policy, error.code, bench.state()) == ("overwrite", "path_blocked", now)
        return None
    then = bench.state()
    assert (
        doubtful or not conflicts or any(c.reason in ("no_folder", "not_empty") for c in conflicts.values())
    )
    for path in now.keys() | then.keys() | targets.keys():
        is_kept = path in conflicts and (policy == "skip" or conflicts[path].move is None)
        wanted = now.get(path) if is_kept or path not in targets else targets[path]
        holds_a_file = wanted is None and any(other.startswith(f"{path}/") for other in (*then, *conflicts))
        assert then.get(path) == wanted or (
            holds_a_file and path not in files(now).keys() - targets.keys()
        ), path
        if policy == "skip" and path in doubtful:
            assert then.get(path) == now.get(path), path
    return undo, (then, now)


@pytest.mark.usefixtures("trusting")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_rewind_undoes_the_turns_and_nothing_else(bench, monkeypatch, seed):
    monkeypatch.setattr(trees, "LEAF_ENTRIES", 2)
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    chance, turns = random.Random(seed), []
    for _ in range(12):
        if chance.random() < 0.5:
            edit_at_random(bench, chance)
        before, old = bench.state(), bench.take()
        edit_at_random(bench, chance)
        turns.insert(0, (Step(bench.take().id, old.id), (bench.state(), before)))
        if chance.random() < 0.3:
            edit_at_random(bench, chance)
        rewound = rewind_and_compare(
            bench, turns[: chance.randint(1, 4)], chance.choice(["skip", "overwrite"])
        )
        if rewound and chance.random() < 0.5:
            undo, (_, now) = rewound
            bench.rewind(undo)
            assert bench.state() == now
        elif rewound:
            turns.insert(0, rewound)
        bench.sql(
            lambda tx: clean_up(tx, keep=[id for step, _ in turns for id in (step.from_id, step.to_id)])
        )


@pytest.mark.parametrize("seed", range(3))
def test_without_hand_edits_any_turn_is_reached_exactly_in_both_directions(bench, seed):
    chance, states, ids = random.Random(seed), [], []
    for _ in range(10):
        edit_at_random(bench, chance)
        states.append(bench.state())
        ids.append(bench.take().id)
    at = len(ids) - 1
    for goal in chance.choices(range(len(ids)), k=8):
        way = ids[at : goal + 1] if at < goal else ids[goal : at + 1][::-1]
        bench.rewind(*map(Step, way, way[1:]))
        assert (bench.state(), bench.take().id) == (states[goal], ids[goal])
        at = goal
