import os
from random import Random

from tests.support.native import Session
from tests.support.remnants import files_holding

MB = 10**6


def size_of(server):
    if server.database:
        return server.get("/api/storage")["bytes"]
    return sum(file.stat().st_size for file in server.data.rglob("*"))


def holds(folder, text):
    """Whether any file has this text. Only a folder that no server in this process has open may be read."""
    return bool(files_holding(folder, text))


def noise(size, seed):
    """Text that compresses to about `size` bytes."""
    return Random(seed).randbytes(size).hex()


def heavy(server, root, name, *, files=MB, text=MB // 5):
    """An idle session with this much in its snapshots, and in its history."""
    (folder := root / name).mkdir()
    (folder / "data").write_bytes(os.urandom(files))
    session = Session.create(server, folder, approval="auto", title=name)
    session.say(noise(text, name))
    return session


def change(session, **changes):
    assert session.server.http.patch(session.path, json=changes).status_code == 200


def titles(server):
    return sorted(each["title"] for each in server.get("/api/sessions", archived="any")["data"])


def removed(report):
    return [(each["kind"], each["title"]) for each in report["removed"]]
