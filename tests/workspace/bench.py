"""A workspace, a store and the library over them, called without `await`."""

import os
import shutil
import stat
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from respool.config.settings import Settings
from respool.errors import Conflict
from respool.history.keys import OPERATOR
from respool.store.gc.references import unheld
from respool.store.sqlite.database import SqliteDatabase
from respool.store.tables import snapshots as stored
from respool.workspace.changes import Step
from respool.workspace.snapshots import Snapshots

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


class Link(NamedTuple):
    target: str


class Bench:
    def __init__(self, home, runner, data="data"):
        self.home, self.root, self.data, self.run = home, home / "work", home / data, runner.run
        self.root.mkdir()
        self.data.mkdir()
        self.db = SqliteDatabase(self.data / "respool.db").acting_for(OPERATOR)
        self.restart()

    def restart(self, **caps):
        self.snapshots = Snapshots(self.db, Settings(data=self.data, snapshots=caps))

    def close(self):
        self.db.close()

    def write(self, files):
        write(self.root, files)

    def state(self):
        return state(self.root)

    def take(self, forced=()):
        return self.run(self.snapshots.take(self.root, forced))

    def changes(self, old, new):
        return self.run(self.snapshots.changes(old.id, new.id))

    def plan(self, *steps):
        return self.run(self.snapshots.plan(self.root, steps))

    def check(self, moves):
        self.run(self.snapshots.check(self.root, moves))

    def apply(self, moves):
        return self.run(self.snapshots.apply(self.root, moves))

    def turn(self, files, forced=()):
        """Make some changes between two snapshots, and return the step that undoes them."""
        before = self.take(forced)
        self.write(files)
        return Step(self.take(forced).id, before.id)

    def rewind(self, *steps, policy=None):
        """Returns the step that undoes the rewind."""
        plan = self.plan(*steps)
        assert policy or not plan.conflicts
        moves = plan.resolved(policy or "skip")
        self.check(moves)
        made = self.run(self.snapshots.as_step(moves))
        assert self.apply(moves) == []
        return Step(made.to_id, made.from_id)

    def exported(self, snapshot):
        folder = self.home / f"export-{len(list(self.home.iterdir()))}"
        self.run(self.snapshots.export(snapshot.id, folder))
        return state(folder)

    def covered(self, snapshot):
        return {path for path, (kind, _, _) in self.exported(snapshot).items() if kind != "folder"}

    def sql(self, work):
        async def run():
            return await self.db.write(work)

        return self.run(run())

    def count(self, what):
        return self.sql(lambda tx: tx.value(f"SELECT {what}"))


def clean_up(tx, keep=()):
    """Drop every other snapshot, and then the blobs, as the store's contract says."""
    tx.run(f"DELETE FROM snapshots WHERE id NOT IN ({', '.join(map(str, (0, *keep)))})")
    stored.release_abandoned_holds(tx)
    while tx.run(f"DELETE FROM blobs WHERE {unheld('blobs')}"):
        pass


def write(root, files):
    """Text or bytes make a file, a `Link` a link and `{}` a folder. A number sets the mode, and `None` deletes."""
    for name, content in files.items():
        path = root / name
        if isinstance(content, int):
            path.chmod(content)
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.is_symlink() or not isinstance(content, str | bytes):
            path.unlink(missing_ok=True)
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
        elif content == {}:
            path.mkdir()
        elif content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def state(root, prefix=""):
    """The kind, mode and content of everything in a folder."""
    found = {}
    for path in root.iterdir():
        name, mode = prefix + path.name, path.lstat().st_mode
        if stat.S_ISLNK(mode):
            found[name] = ("link", 0, str(path.readlink()))
        elif stat.S_ISDIR(mode):
            found |= {name: ("folder", stat.S_IMODE(mode), None), **state(path, f"{name}/")}
        else:
            found[name] = ("file", stat.S_IMODE(mode), path.read_bytes() if stat.S_ISREG(mode) else None)
    return found


def git(folder, *arguments, stdin=b""):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *arguments], cwd=folder, env=environment, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def refused(code, match=None):
    with pytest.raises(Conflict, match=match) as caught:
        yield
    assert caught.value.code == code
