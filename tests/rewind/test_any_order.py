"""Random turns, hand edits, rewinds and undos, against a plain model of the folder."""

from itertools import takewhile
from random import Random

import pytest

from tests.rewind.support import paths, prompts, start_of, texts, turn

NAMES = ["a", "b", "c", "d/e", "d/f"]


class Model:
    """A place is the tuple of turns that led to it. A turn is its prompt, and each path's text before and after."""

    def __init__(self):
        self.files, self.place = {}, ()

    def edit(self, edits):
        changes = {
            path: (self.files.get(path), text) for path, text in edits.items() if self.files.get(path) != text
        }
        self.files = {path: text for path, text in (self.files | edits).items() if text is not None}
        return changes

    def plan(self, target):
        """What each path on the way should become, and the paths that someone else changed on that way."""
        shared = sum(
            1 for _ in takewhile(lambda pair: pair[0] is pair[1], zip(self.place, target, strict=False))
        )
        undone = [
            {path: ends[::-1] for path, ends in changes.items()} for _, changes in self.place[shared:][::-1]
        ]
        wanted, broken = {}, set()
        for changes in [*undone, *(changes for _, changes in target[shared:])]:
            for path, (before, after) in changes.items():
                if wanted.get(path, self.files.get(path)) != before:
                    broken.add(path)
                wanted[path] = after
        return wanted, {path for path in broken if self.files.get(path) != wanted[path]}


def random_edits(random, step):
    return {
        path: random.choice([None, f"{step}", f"{step}"])
        for path in random.sample(NAMES, random.randint(1, 2))
    }


@pytest.mark.parametrize("seed", range(4))
def test_the_folder_and_the_conversation_follow_the_model(provider, session, folder, seed):
    random, model = Random(seed), Model()
    (folder / "d").mkdir()
    places = {start_of(session): ()}
    for step in range(40):
        action, edits = (
            random.choice(["turn", "turn", "hand", "rewind", "rewind"]),
            random_edits(random, step),
        )
        if action == "turn":
            command = "; ".join(
                f"printf {text} > {path}" if text else f"rm -f {path}" for path, text in edits.items()
            )
            run = turn(provider, session, command)
            model.place = places[run["checkpoint_id"]] = (*model.place, (command, model.edit(edits)))
        elif action == "hand":
            for path, (_, text) in model.edit(edits).items():
                (folder / path).write_text(text) if text else (folder / path).unlink()
        else:
            rewind(session, model, *random.choice(list(places.items())), random)
        assert (texts(folder), prompts(session)) == (model.files, [prompt for prompt, _ in model.place])


def rewind(session, model, checkpoint_id, target, random):
    policy = random.choice(["fail", "skip", "overwrite"])
    wanted, conflicts = model.plan(target)
    reply = session.post("/rewind", checkpoint_id=checkpoint_id, on_conflict=policy)
    assert paths(reply.json()["conflicts"]) == sorted(conflicts)
    assert reply.status_code == (409 if conflicts and policy == "fail" else 200)
    if reply.status_code == 409:
        return
    if random.random() < 0.3:
        session.rewind(reply.json()["undo_checkpoint_id"])
    else:
        model.edit({path: text for path, text in wanted.items() if policy != "skip" or path not in conflicts})
        model.place = target
