"""Random shell steps, hand edits, forks and rewinds in a repository with ignored and oversized files.

After a rewind each file of the target is back, or was named beforehand. After its undo everything is.
"""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import pytest

from tests.rewind.support import fill, git, prompts, repository, start_of, turn, work_tree
from tests.support.native import Session

SEEDS = int(os.environ.get("RESPOOL_TEST_SEEDS", "6"))
CAPS = {"max_file_bytes": 2000, "max_ignored_file_bytes": 500, "max_ignored_folder_files": 5}
TRACKED = {
    ".gitignore": ".env\n*.db\napp/data/\nnode_modules\ncorpus\n",
    "a": "a",
    "app/b": "b",
    "lib/c": "c",
}
HELD = {".env": "X=1", "app/data/small": "small"}
UNHELD = {
    "large.db": "d" * 1000,
    "app/data/large": "l" * 1000,
    "video": "v" * 3000,
    "node_modules/p": "p",
    **{f"corpus/part/{number}": f"text {number}" for number in range(6)},
}
PATTERNS = [".env", "*.db", "*.gz", "app/data/", "lib", "a", "new*", "video", "corpus"]


def files_in(folder):
    """Dependency folders are not walked, so of those only the folder counts."""
    return {
        path: (mode, content)
        for path, (mode, content) in work_tree(folder).items()
        if path != ".git"
        and "node_modules/" not in path
        and (mode[0] != "d" or path.endswith("node_modules"))
    }


def everything_in(folder):
    questions = (
        ["rev-parse", "HEAD"],
        ["branch", "--show-current"],
        ["for-each-ref", "refs/heads"],
        ["ls-files", "-s"],
    )
    return work_tree(folder), [git(folder, *each) for each in questions]


def differing(one, other):
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


def is_under(path, names):
    return any(path == name or path.startswith(f"{name}/") for name in names)


def random_step(random, folder, number):
    tree = {path: mode for path, (mode, _) in work_tree(folder).items() if "node_modules/" not in path}
    things = sorted(tree.keys() - {".git", ".gitignore"}) or ["nothing"]
    files = [path for path in things if tree.get(path, "d")[0] == "-"] or ["nothing"]
    folders = [path for path in things if tree.get(path, "-")[0] == "d" and "node_modules" not in path]
    thing, file, other = random.choice(things), random.choice(files), random.choice(files)
    new = f"{random.choice(['.', '.', *folders])}/new{number}{random.choice(['', '', '.db'])}"
    pattern = random.choice(PATTERNS)
    return random.choice(
        [
            f"echo {number} >> {file}",
            f"echo {number} > {new}",
            f"seq {number} 1000 > {random.choice([new, file])}",
            f"mv {thing} {new}",
            f"mv {thing} {new}",
            f"mv {file} {other}",
            f"cp -a {thing} {new}",
            f"cp {file} {other}",
            f"rm -r {thing}",
            f"gzip -n {file}",
            f"ln {file} {new}",
            f"ln -s target{number} {new}",
            f"chmod {random.choice([600, 644, 755])} {file}",
            f"echo '{pattern}' >> .gitignore",
            f"grep -vxF '{pattern}' .gitignore > kept; mv kept .gitignore",
            f"git add -A; git commit -qm {number}",
            f"git switch -qc branch{number}",
            "git switch -q -",
        ]
    )


@dataclass
class Player:
    """A session, the files at each of its checkpoints, and when each path was last changed by someone else."""

    session: Session
    folder: Path
    targets: dict = field(default_factory=dict)
    foreign: dict = field(default_factory=dict)


class Game:
    def __init__(self, seed, provider, session, folder):
        self.random, self.provider, self.now = Random(seed), provider, 0
        self.players = [Player(session, folder, {start_of(session): (0, files_in(folder))})]

    def play(self):
        self.now += 1
        player = self.random.choice([*self.players, self.players[-1]])
        before = files_in(player.folder)
        move = self.random.choices([self.turn, self.by_hand, self.fork, self.rewind], [10, 2, 1, 7])[0]
        move(player)
        for each in self.players:
            if each.folder == player.folder and (each is not player or move == self.by_hand):
                self.note_foreign(each, differing(before, files_in(player.folder)))

    def note_foreign(self, player, paths):
        player.foreign |= dict.fromkeys(paths, self.now)

    def command(self, player, count):
        steps = (random_step(self.random, player.folder, self.now * 10 + each) for each in range(count))
        return "; ".join(steps)

    def turn(self, player):
        command = self.command(player, self.random.randint(1, 3))
        print(self.now, player.session.id, "turn:", command)
        run = turn(self.provider, player.session, command)
        player.targets[run["checkpoint_id"]] = self.now, files_in(player.folder)

    def by_hand(self, player):
        command = self.command(player, 1)
        print(self.now, player.session.id, "by hand:", command)
        subprocess.run(command, shell=True, cwd=player.folder, capture_output=True)

    def fork(self, player):
        point = self.random.choice(list(player.targets))
        made = player.session.do("/fork", checkpoint_id=point, worktree=self.random.random() < 0.5)
        print(self.now, player.session.id, "fork at", player.targets[point][0], made["id"], made["workspace"])
        targets = {each: player.targets[each] for each in (next(iter(player.targets)), point)}
        fork = Player(
            Session(player.session.server, made), Path(made["workspace"]), targets, dict(player.foreign)
        )
        self.note_foreign(fork, differing(targets[point][1], files_in(fork.folder)))
        self.note_foreign(fork, UNHELD if fork.folder != player.folder else ())
        self.players.append(fork)

    def rewind(self, player):
        session, folder, choose = player.session, player.folder, self.random.choice
        point = choose(list(player.targets))
        body = {
            "checkpoint_id": point,
            "scope": choose(["both", "both", "files", "conversation"]),
            "on_conflict": choose(["fail", "skip", "overwrite"]),
            "git": choose(["keep", "restore"]),
        }
        before, files, said = everything_in(folder), files_in(folder), prompts(session)
        preview = session.do("/rewind", dry_run=True, **body)
        reply = session.post("/rewind", **body)
        print(
            self.now, session.id, "rewind to", player.targets[point][0], body, reply.status_code, reply.text
        )
        if reply.status_code != 200:
            assert (reply.status_code, bool(preview["conflicts"])) == (409, True)
        elif body["scope"] == "conversation":
            assert everything_in(folder) == before
        else:
            assert body["scope"] == "both" or prompts(session) == said
            left = self.check_files(player, point, files, preview, body["on_conflict"])
        if reply.status_code == 200 and self.random.random() < 0.5:
            if body["scope"] != "conversation":
                self.note_foreign(player, left)
            return
        if reply.status_code == 200:
            print("undo", session.rewind(reply.json()["undo_checkpoint_id"]))
        assert (everything_in(folder), prompts(session)) == (before, said)

    def check_files(self, player, point, before, preview, policy):
        """Returns the paths that the rewind left as someone else's, or took from them."""
        (then, target), now = player.targets[point], files_in(player.folder)
        conflicts = [each["path"] for each in preview["conflicts"]]
        listed = [path for each in preview["files"] for path in (each["path"], each["moved_from"]) if path]
        assert [path for path in differing(before, now) if not is_under(path, listed)] == []
        if not (policy == "skip" and ".git" in conflicts):
            named = [*conflicts, *preview["uncovered"]]
            own = (path for path in differing(target, now) if player.foreign.get(path, 0) <= then)
            assert [path for path in own if path in target and not is_under(path, named)] == []
        return differing(target, now) | {path for path in before if is_under(path, conflicts)}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_file_is_back_or_was_named_and_an_undo_brings_back_everything(seed, serve, provider, folder):
    repository(folder, TRACKED)
    fill(folder, HELD | UNHELD)
    game = Game(seed, provider, Session.create(serve(snapshots=CAPS), folder, approval="auto"), folder)
    for _ in range(30):
        game.play()
