"""An export with snapshots moves a session to another machine, where its files still rewind."""

import base64
import hashlib
import json
import os
import shutil

import pytest

from respool.cli import transfer
from tests.rewind.support import (
    fill,
    git,
    paths,
    reasons,
    refusal,
    repository,
    start_of,
    state_of,
    texts,
    turn,
    work_tree,
)
from tests.rewind.test_nothing_is_lost import flip_a_bit
from tests.support.commands import Commands
from tests.support.helpers import eventually
from tests.support.native import Session, error_of, shell
from tests.support.server import TOKEN, ThreadServer
from tests.transcripts.support import chat, save


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home folder, so that the developer's own git config changes nothing."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


class Machine:
    """A second server, with a data folder and a project folder of its own."""

    def __init__(self, server, cli, root):
        self.server, self.home_cli, self.root = server, cli, root
        self.folder, self.file = root / "there", root / "session.jsonl"
        self.cli = Commands(server.data)

    def export(self, session):
        self.home_cli("export", session.id, "--snapshots", "-o", self.file)
        return self.file

    def take(self, *options, status=0):
        self.folder.mkdir(exist_ok=True)
        outcome = self.cli("import", self.file, "--workspace", self.folder, *options, status=status)
        assert self.server.do("/api/doctor")["ok"]
        return outcome

    def arrive(self, *flags):
        [made] = self.take("--json", *flags).json["sessions"]
        self.server.do("/api/gc")
        return Session(self.server, made)

    def move(self, session):
        """Export a session, copy its folder here, remove the original, and import it."""
        self.export(session)
        original = session.get()["workspace"]
        shutil.copytree(original, self.folder, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(original)
        return self.arrive()


@pytest.fixture
def there(provider, cli, tmp_path):
    settings = {"upstream": provider.url, "model": "scripted", "workspace_roots": [tmp_path]}
    with ThreadServer(tmp_path / "other", **settings) as server:
        server.ask("so that its entries have other numbers")
        yield Machine(server, cli, tmp_path)


@pytest.fixture
def three_turns(session, provider):
    for name in "abc":
        turn(provider, session, f"printf {name} > {name}")
    return session


def after_turn(session, number):
    return [each["id"] for each in session.checkpoints() if each["reason"] == "turn"][number - 1]


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def contents_of(file):
    return [base64.b64decode(each["data"]) for each in lines_of(file) if each["type"] == "content"]


def test_every_checkpoint_rewinds_and_is_undone(server, provider, folder, there, tmp_path):
    fill(folder, {"keep": "k", "d/e/f": "f", "empty": "", "100%41 é": "x", os.fsdecode(b"\xff"): "odd"})
    fill(folder, {f"many/{number}": str(number) for number in range(40)})
    session = Session.create(server, folder, approval="auto")
    states = [state_of(folder)]
    for command in (
        "echo 2 > d/e/f; chmod 755 keep; ln -s keep link; mkdir hollow; rm 100*",
        "mv d moved; rm many/1*; head -c 2000000 /dev/urandom > big; cp big twin; chmod 700 many",
        "rm -r moved link; echo file > moved; mkdir link; echo x > link/x; echo more >> big",
    ):
        turn(provider, session, command)
        states.append(state_of(folder))
    session.do("/checkpoints", label="named")
    usage = server.usage(session=session.id)
    moved = there.move(session)

    assert len(set(contents_of(there.file)) - {b""}) == len([*filter(None, contents_of(there.file))])
    assert there.server.usage(session=moved.id) == usage
    points = moved.checkpoints()
    assert points[-1]["label"] == "named"
    for number, (point, state) in enumerate(zip(points, states, strict=True)):
        moved.do("/fork", checkpoint_id=point["id"], workspace=str(tmp_path / f"fork{number}"))
        assert state_of(tmp_path / f"fork{number}") == state
        done = moved.rewind(point["id"])
        assert state_of(there.folder) == state
        moved.rewind(done["undo_checkpoint_id"])
        assert state_of(there.folder) == states[-1]


def test_it_goes_on_is_diffed_and_minds_what_differs_here(three_turns, provider, there):
    moved = there.move(three_turns)
    assert paths(there.server.get(f"/api/checkpoints/{after_turn(moved, 1)}/diff")["data"]) == ["b", "c"]
    runs = moved.get("/runs")["data"]
    changed = [paths(there.server.get(f"/api/runs/{run['id']}/diff")["data"]) for run in runs]
    assert sorted(changed) == [["a"], ["b"], ["c"]]
    there.server.http.patch(moved.path, json={"approval": "auto"})
    turn(provider, moved, "printf d > d")
    fill(there.folder, {"b": "mine"})
    assert reasons(refusal(moved, "/rewind", checkpoint_id=start_of(moved))) == {"b": "changed_since"}
    moved.rewind(start_of(moved), on_conflict="skip")
    assert texts(there.folder) == {"b": "mine"}


def test_the_current_folder_is_the_default_and_no_file_in_it_changes(
    three_turns, there, tmp_path, monkeypatch
):
    there.export(three_turns)
    there.folder.mkdir()
    monkeypatch.chdir(there.folder)
    assert "Added the files of 4 checkpoints" in there.cli("import", there.file).out
    moved = Session(there.server, {"id": three_turns.id})
    assert (moved.get()["workspace"], texts(there.folder)) == (str(there.folder), {})
    moved.do("/fork", checkpoint_id=after_turn(moved, 3), workspace=str(tmp_path / "new"))
    assert texts(tmp_path / "new") == {"a": "a", "b": "b", "c": "c"}

    monkeypatch.chdir(tmp_path / "new")
    there.cli("import", there.file)
    assert moved.get()["workspace"] == str(there.folder)
    there.cli("import", there.file, "--workspace", ".")
    moved.rewind(after_turn(moved, 1))
    assert texts(tmp_path / "new") == {"a": "a"}


def test_a_folder_that_is_not_allowed_is_refused(three_turns, there, tmp_path):
    there.export(three_turns)
    remote = ("--url", there.server.url, "--workspace", tmp_path.parent)
    outcome = there.cli("import", there.file, *remote, env={"RESPOOL_TOKEN": TOKEN}, status=1)
    assert "one of the server's roots" in outcome.err
    assert there.server.http.get(three_turns.path).status_code == 404


def test_secrets_stay_behind_and_are_left_alone(server, provider, folder, there):
    repository(folder, {".gitignore": ".env\n*.key\n", ".env": "FIRST=secret", "empty.key": "", "blank": ""})
    fill(folder, {"early": "later a secret"})
    session = Session.create(server, folder, approval="auto")
    turn(provider, session, "cp .env copy; tr A-Z a-z < copy > .env; printf 1 > a")
    turn(provider, session, "mv early late.key; printf 2 > b")
    session.rewind(session.rewind(start_of(session))["undo_checkpoint_id"])
    moved = there.move(session)

    text = there.file.read_text()
    for secret in (b"FIRST=secret", b"first=secret", b"later a secret"):
        assert secret not in contents_of(there.file)
        assert hashlib.sha256(secret).hexdigest() not in text and secret.decode() not in text
    assert b"" in contents_of(there.file)
    before = work_tree(there.folder)
    preview = moved.rewind(after_turn(moved, 1), dry_run=True)
    assert preview["uncovered"] == ["early", "late.key"]
    done = moved.rewind(start_of(moved), on_conflict="overwrite")
    assert {".env", "copy", "late.key"} <= set(done["uncovered"])
    assert work_tree(there.folder) == {path: before[path] for path in before.keys() - {"a", "b"}}


def test_a_clone_rewinds_with_git(server, provider, folder, there):
    first = repository(folder, {".gitignore": ".env\nnode_modules\n", ".env": "0", "a": "1"})
    fill(folder, {"node_modules/x": "x"})
    session = Session.create(server, folder, approval="auto")
    turn(
        provider,
        session,
        "printf 2 | tee a b node_modules/y; echo 3 > .env; git add -A; git commit -qm Second",
    )
    there.export(session)
    git(there.root, "clone", "-q", folder, there.folder)
    shutil.rmtree(folder)
    moved, second = there.arrive(), git(there.folder, "rev-parse", "HEAD")
    refused = refusal(moved, "/rewind", checkpoint_id=start_of(moved), git="restore")
    assert set(reasons(refused).values()) == {"git_pushed"}
    git(there.folder, "remote", "remove", "origin")
    done = moved.rewind(start_of(moved), git="restore")
    assert done["uncovered"] == [".env", "node_modules"]
    assert (git(there.folder, "rev-parse", "HEAD"), git(there.folder, "status", "-s")) == (first, "")
    moved.rewind(done["undo_checkpoint_id"])
    assert (git(there.folder, "rev-parse", "HEAD"), git(there.folder, "status", "-s")) == (second, "")


def test_what_is_not_held_is_never_renamed_by_the_old_machine_s_marks(server, provider, folder, there):
    fill(folder, {".gitignore": "node_modules\n", "app/node_modules/x": "x"})
    session = Session.create(server, folder, approval="auto")
    turn(provider, session, "mv app src")
    there.export(session)
    folder.rename(there.folder)  # the same inodes, as another disk may have by chance
    moved = there.arrive()
    assert "src/node_modules" in moved.rewind(start_of(moved))["uncovered"]
    assert texts(there.folder)["src/node_modules/x"] == "x"


@pytest.mark.parametrize("is_parent_there", [False, True])
def test_a_fork_carries_its_inherited_turns(is_parent_there, three_turns, provider, there, tmp_path):
    where = {"checkpoint_id": after_turn(three_turns, 2), "workspace": str(tmp_path / "fork")}
    fork = Session(three_turns.server, three_turns.do("/fork", **where))
    turn(provider, fork, "printf f > f")
    if is_parent_there:
        there.export(three_turns)
        there.arrive()
    three_turns.server.http.delete(three_turns.path)
    moved = there.move(fork)
    assert b"c" not in contents_of(there.file)
    moved.rewind(after_turn(moved, 1))
    assert texts(there.folder) == {"a": "a"}


def test_a_rewind_from_before_the_move_can_be_undone(three_turns, provider, folder, there):
    fill(folder, {"c": "by hand"})
    undo_id = three_turns.rewind(after_turn(three_turns, 1), on_conflict="overwrite")["undo_checkpoint_id"]
    turn(provider, three_turns, "printf d > d")
    [undo] = [each for each in three_turns.checkpoints() if each["id"] == undo_id]
    moved = there.move(three_turns)
    [same] = [
        each
        for each in moved.checkpoints()
        if each["created_at"] == undo["created_at"] and each["reason"] == "rewind"
    ]
    moved.rewind(same["id"])
    assert texts(there.folder) == {"a": "a", "b": "b", "c": "by hand"}


def test_a_merge_arrives_as_a_turn(three_turns, provider, there):
    fork = Session(three_turns.server, three_turns.do("/fork", worktree=True))
    turn(provider, fork, "printf f > f; rm a")
    fork.do("/merge")
    moved = there.move(three_turns)
    done = moved.rewind(after_turn(moved, 3))
    assert texts(there.folder) == {"a": "a", "b": "b", "c": "c"}
    moved.rewind(done["undo_checkpoint_id"])
    assert texts(there.folder) == {"b": "b", "c": "c", "f": "f"}


def test_another_session_s_work_at_the_same_time_stays_a_conflict(session, provider, folder, there):
    provider.script(shell("printf 1 > ours; while [ ! -e ../go ]; do sleep 0.02; done"))
    run = session.start("wait")
    eventually((folder / "ours").exists)
    turn(provider, Session.create(session.server, folder, approval="auto"), "printf 2 > theirs")
    (folder.parent / "go").touch()
    run.wait()
    moved = there.move(session)
    assert list(reasons(refusal(moved, "/rewind", checkpoint_id=start_of(moved)))) == ["theirs"]


def test_importing_again_changes_nothing(three_turns, there):
    moved = there.move(three_turns)
    moved.rewind(after_turn(moved, 1), scope="files")
    seen, usage = moved.checkpoints(), there.server.usage()
    [again] = there.take("--json").json["sessions"]
    assert (again["entries"], again["calls"], again["snapshots"]) == (0, 0, 0)
    assert (moved.checkpoints(), there.server.usage()) == (seen, usage)
    moved.rewind(after_turn(moved, 3))
    assert texts(there.folder) == {"a": "a", "b": "b", "c": "c"}

    there.server.http.delete(moved.path)
    back = there.arrive("--restore-deleted")
    back.rewind(start_of(back))
    assert (texts(there.folder), there.server.usage()) == ({}, usage)


def test_later_turns_travel_both_ways(three_turns, provider, folder, cli, there, monkeypatch):
    there.export(three_turns)
    there.take("--no-snapshots")
    turn(provider, three_turns, "printf d > d")
    there.export(three_turns)
    there.arrive()
    turn(provider, three_turns, "printf e > e")
    there.export(three_turns)
    shutil.copytree(folder, there.folder, dirs_exist_ok=True)
    moved = there.arrive()
    there.server.http.patch(moved.path, json={"approval": "auto"})
    moved.rewind(after_turn(moved, 2))
    turn(provider, moved, "printf x > x")
    there.cli("export", moved.id, "--snapshots", "-o", there.file)

    monkeypatch.chdir(folder)
    cli("import", there.file)
    assert sorted(texts(folder)) == [*"abcde"]
    three_turns.rewind(after_turn(three_turns, 6))
    assert texts(folder) == texts(there.folder) == {"a": "a", "b": "b", "x": "x"}


def test_clean_up_during_an_import_loses_nothing_and_a_cut_off_one_is_repeated(
    three_turns, there, monkeypatch
):
    send = transfer._send

    def with_clean_up(client, route, body):
        there.server.do("/api/gc")
        if is_cut_off and body.get("is_last"):
            raise KeyboardInterrupt  # as after `kill -9`, not even the holds are given up
        return send(client, route, body)

    there.export(three_turns)
    monkeypatch.setattr(transfer, "_send", with_clean_up)
    monkeypatch.setattr("respool.transcripts.batches.CHUNK_BYTES", 1)
    is_cut_off = True
    assert there.take(status=None).status != 0
    is_cut_off = False
    moved = there.arrive()
    moved.do("/fork", checkpoint_id=after_turn(moved, 2), workspace=str(there.root / "new"))
    assert texts(there.root / "new") == {"a": "a", "b": "b"}


def test_what_clean_up_left_of_a_session_arrives(serve, provider, folder, there):
    session = Session.create(serve(retention={"max_checkpoints": 2}), folder, approval="auto")
    for name in "abcd":
        turn(provider, session, f"printf {name} > {name}")
    session.server.do("/api/gc", enforce=True)
    moved = there.move(session)
    assert refusal(moved, "/rewind", checkpoint_id=start_of(moved))["code"] == "snapshot_gone"
    moved.rewind(after_turn(moved, 1))
    assert sorted(texts(there.folder)) == [*"abc"]


def test_a_snapshot_that_failed_arrives_as_one(three_turns, provider, folder, there):
    turn(provider, three_turns, f"rm -r {folder}")
    there.export(three_turns)
    moved = there.arrive()
    assert refusal(moved, "/rewind", checkpoint_id=start_of(moved))["code"] == "snapshot_failed"
    moved.do("/fork", checkpoint_id=after_turn(moved, 1), workspace=str(there.root / "new"))
    assert texts(there.root / "new") == {"a": "a"}


def test_another_agent_s_session_can_be_given_a_workspace(there):
    save(there.file, chat("pi"))
    assert there.arrive().get()["workspace"] == str(there.folder)


def test_a_snapshot_takes_several_lines(server, folder, there, monkeypatch):
    monkeypatch.setattr("respool.sessions.transfer.export_snapshots._CHANGES_PER_LINE", 2)
    fill(folder, {f"d/{number}/f": str(number) for number in range(5)})
    state = state_of(folder)
    moved = there.move(Session.create(server, folder))
    moved.do("/fork", checkpoint_id=start_of(moved), workspace=str(there.root / "new"))
    assert state_of(there.root / "new") == state


def test_without_the_flag_or_as_markdown_there_are_no_files(three_turns, cli):
    kinds = {json.loads(line)["type"] for line in cli("export", three_turns.id).out.splitlines()}
    assert kinds == {"respool.session", "turn", "call"}
    reply = three_turns.server.http.get(f"{three_turns.path}/export?format=markdown&snapshots=true")
    assert error_of(reply) == (400, "invalid_value")
    assert "Markdown cannot" in cli("export", three_turns.id, "--snapshots", "--format", "md", status=2).err


@pytest.mark.sqlite_only
def test_a_damaged_blob_is_refused_by_its_path(server, folder, cli, tmp_path):
    fill(folder, {"src/b": "precious"})
    session = Session.create(server, folder)
    flip_a_bit(server, b"precious")
    assert "src/b" in cli("export", session.id, "--snapshots", "-o", tmp_path / "out", status=1).err
    assert not (tmp_path / "out").exists()


def test_a_file_that_an_editor_saved_reads_the_same(three_turns, there):
    file = there.export(three_turns)
    file.write_bytes(b"\xef\xbb\xbf\r\n" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    report = there.take("--json").json
    assert (report["sessions"][0]["snapshots"], report["problems"]) == (4, [])


def snapshot(*changes, **fields):
    return {"type": "snapshot", "id": 999, "changes": changes, **fields}


def content(data):
    return {
        "type": "content",
        "hash": hashlib.sha256(data).hexdigest(),
        "data": base64.b64encode(data).decode(),
    }


def file_at(path, mode=0o644, data=b"a"):
    return {"kind": "file", "path": path, "mode": mode, "hash": content(data)["hash"]}


def on(branch, commit="0" * 40, path=""):
    return snapshot(git={path: {"branch": branch, "commit": commit}})


def test_what_is_not_valid_is_refused_and_nothing_arrives(three_turns, there):
    deep = [{"kind": "folder", "path": "/".join("d" * depth), "mode": 0o755} for depth in range(1, 103)]
    cases = [
        *(
            (snapshot(file_at(path)), "not a path inside")
            for path in ("../a", "/a", "", "a//b", "a%00", "%2E.")
        ),
        *((snapshot(file_at(path)), "git's own folder") for path in (".git", "a/.GiT/config", ".g\u200cit")),
        (snapshot(file_at("a", 0o4755)), "setuid"),
        (snapshot(file_at("a"), file_at("a/b")), "'a', which is no folder"),
        (snapshot(file_at("a", data=b"other")), "the content of 'a' is missing"),
        (snapshot({"kind": "link", "path": "l", "hash": content(b"\0")["hash"]}), "does not hold a path"),
        (snapshot(*deep), "folders deep"),
        (snapshot(base=998), "998"),
        (content(b"x") | {"data": "eQ=="}, "does not have that hash"),
        (content(b"x") | {"data": "é"}, "is damaged"),
        (content(b"x") | {"parts": ["0" * 64]}, "a part of"),
        *((on(name), "not the name of a branch") for name in ("--force", "a..b", "a%0Ab", "a.lock", "")),
        (on("main", "--all"), "not the id of a commit"),
        (on("main", path="../other"), "not a path inside"),
    ]
    whole = there.export(three_turns).read_text()
    files = [(f"{whole}{json.dumps(content(bytes(1)))}\n{json.dumps(row)}\n", cause) for row, cause in cases]
    files += [
        (whole[:-20], "cut off"),
        (whole[: whole.index('{"hash"')], "cut off"),
        (whole.replace('"type":"files"', '"type":"other"'), "'files' is missing"),
        (whole.replace('"parent":null,"entry"', '"parent":77,"entry"'), "before its parent"),
    ]
    for text, cause in files:
        there.file.write_text(text)
        assert cause in " ".join(there.take(status=1).err.split())
    assert there.server.http.get(three_turns.path).status_code == 404
    assert there.take("--no-snapshots", "--json").json["entries"] == 12


@pytest.mark.parametrize(
    ("setting", "limit"), [("max_files", 2), ("max_total_bytes", 2), ("max_file_bytes", 0)]
)
def test_the_limits_of_snapshots_hold(setting, limit, three_turns, there, provider, tmp_path):
    there.export(three_turns)
    with ThreadServer(tmp_path / "small", upstream=provider.url, snapshots={setting: limit}) as small:
        there.server, there.cli = small, Commands(small.data)
        assert f"snapshots.{setting}" in there.take(status=1).err
