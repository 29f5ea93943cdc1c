"""Files that git ignores, that are too large to hold, or that lie elsewhere: each is back, or was named."""

import os
import random
import sqlite3
import time
from contextlib import closing

import pytest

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
from tests.support.native import Session, in_a_tool, write

LARGE = random.Random(0).randbytes(3000)
CAPS = {"max_file_bytes": 2000, "max_ignored_file_bytes": 500, "max_ignored_folder_files": 5}
SECRET = "KEY=zq-secret\n"


@pytest.fixture
def begin(serve, folder):
    def begin(files, **caps):
        fill(folder, files)
        return Session.create(serve(snapshots=CAPS | caps), folder, approval="auto")

    return begin


@pytest.mark.parametrize(
    "command",
    [
        "mv app src",
        "mv .env config.env",
        "echo X=2 > .env",
        "rm .env app/data/db.sqlite",
        "mv big elsewhere",
        "mv big a",
        "mv big old && echo new > big",
        "mv big tmp && mv other big && mv tmp other",
        "mv app/data/medium .",
        "mv node_modules modules",
        "mkdir -p x/y && mv node_modules photos x/y",
        "rm .gitignore",
    ],
)
def test_it_is_back_at_its_old_path_and_the_undo_takes_it_away_again(begin, provider, folder, command):
    session = begin(
        {
            ".gitignore": "app/data/\n.env\nnode_modules\nphotos",
            ".env": SECRET,
            "a": "a",
            "big": LARGE,
            "other": LARGE[::-1],
        }
        | {
            "app/main.py": "",
            "app/data/db.sqlite": "rows",
            "app/data/medium": LARGE[:1000],
            "app/data/huge": LARGE,
        }
        | {"app/node_modules/p/index.js": "1", "node_modules/q/index.js": "2"}
        | {f"photos/{number}": "jpeg" for number in range(9)}
    )
    before = state_of(folder)
    turn(provider, session, command)
    after = state_of(folder)
    done = session.rewind(start_of(session))
    assert state_of(folder) == before
    session.rewind(done["undo_checkpoint_id"])
    assert state_of(folder) == after


def test_a_rename_says_where_from(begin, provider):
    session = begin({".gitignore": "node_modules", "app/node_modules/p": ""})
    turn(provider, session, "mv app src")
    preview = session.rewind(start_of(session), dry_run=True)
    assert [(each["path"], each["moved_from"]) for each in preview["files"]] == [
        ("app/node_modules", "src/node_modules")
    ]
    assert preview["uncovered"] == []


@pytest.mark.parametrize(
    ("command", "caps", "lost", "copy"),
    [
        ("gzip big", {}, "big", "big.gz"),
        ("gzip -c big > a && rm big", {}, "big", "a"),
        ("tar czf photos.tgz photos && rm -r photos", {}, "photos", "photos.tgz"),
        ("cp .env config.env && rm .env", {"hold_ignored": False}, ".env", "config.env"),
    ],
)
def test_what_may_be_the_last_copy_is_a_conflict(begin, provider, folder, command, caps, lost, copy):
    photos = {f"photos/{number}": "jpeg" for number in range(9)}
    session = begin(
        {".gitignore": ".env\nphotos", ".env": SECRET, "big": "0" * 3000, "a": ""} | photos, **caps
    )
    turn(provider, session, command)
    after = state_of(folder)
    error = refusal(session, "/rewind", checkpoint_id=start_of(session))
    assert reasons(error) == {lost: "not_held", copy: "may_be_last_copy"}
    assert lost in error["message"]
    session.rewind(start_of(session), on_conflict="skip")
    assert state_of(folder) == after


def test_a_file_that_was_moved_in_from_elsewhere_is_not_simply_deleted(begin, provider, folder, tmp_path):
    session = begin({"a": "1"})
    (tmp_path / "download").write_text("the only copy")
    time.sleep(0.1)
    turn(provider, session, "mv ../download .")
    assert reasons(refusal(session, "/rewind", checkpoint_id=start_of(session))) == {
        "download": "may_be_last_copy"
    }
    edited = turn(provider, session, "true")
    turn(provider, session, "mv a b && echo 2 >> b")
    session.rewind(edited["checkpoint_id"])
    assert texts(folder) == {"a": "1", "download": "the only copy"}


@pytest.mark.parametrize(
    "command", ["rm -r node_modules", "rm -r node_modules && mkdir node_modules", "touch node_modules/new"]
)
def test_a_dependency_folder_is_not_stored_and_is_named(begin, provider, folder, command):
    session = begin({".gitignore": "node_modules", "node_modules/p/index.js": "zq-dependency"})
    turn(provider, session, f"{command} && echo 1 > a")
    done = session.rewind(start_of(session))
    assert (paths(done["files"]), done["why_uncovered"]) == (["a"], {"node_modules": "not_held"})
    assert session.server.rows("SELECT id FROM blobs WHERE size = ?", len("zq-dependency")) == []


def test_with_holding_turned_off_an_ignored_file_is_named(begin, provider, folder):
    session = begin({".gitignore": ".env", ".env": SECRET}, hold_ignored=False)
    turn(provider, session, "echo X=2 > .env")
    assert session.rewind(start_of(session))["uncovered"] == [".env"]
    assert session.server.rows("SELECT id FROM blobs WHERE size = ?", len(SECRET)) == []


@pytest.mark.parametrize(
    "change", ["echo KEY=zq-other > .env", "mv .env config.env", "rm .gitignore && echo >> .env", None]
)
def test_an_ignored_file_s_content_is_in_no_patch(begin, provider, change):
    session = begin({".gitignore": ".env", ".env": SECRET})
    if change is None:
        provider.script(write(".env", "KEY=zq-other"))
    run = turn(provider, session, change) if change else session.say("go")
    answers = [
        session.server.get(f"{run.path}/diff"),
        session.server.get(f"/api/checkpoints/{start_of(session)}/diff"),
    ]
    answers.append(session.rewind(start_of(session), dry_run=True))
    undo = session.rewind(start_of(session))["undo_checkpoint_id"]
    answers.append(session.rewind(undo, dry_run=True))
    for answer in answers:
        assert "zq-" not in str(answer | {"discarded_prompts": None})  # the prompt is the command
        assert [
            each["secret"] for each in answer.get("files") or answer["data"] if each["path"] == ".env"
        ] == [True]


def test_a_tracked_file_is_like_any_other_and_the_global_ignore_file_counts(begin, provider, folder, home):
    fill(home, {".config/git/ignore": "*.local\n"})
    repository(folder, {"dist/app.js": "1\n", "big.dat": "x" * 1000})
    session = begin({".gitignore": "dist\n*.dat\n", "dist/map": "1", "notes.local": SECRET})
    run = turn(provider, session, "echo 2 | tee dist/app.js big.dat; echo 3 > notes.local")
    shown = {each["path"]: each["secret"] for each in session.server.get(f"{run.path}/diff")["data"]}
    assert shown == {"dist/app.js": False, "big.dat": False, "notes.local": True}
    session.rewind(start_of(session))
    assert git(folder, "status", "--porcelain", "--untracked-files=no") == ""


def test_a_file_is_covered_from_when_git_tracks_it(begin, provider, folder):
    repository(folder, {".gitignore": "dist"})
    session = begin({"dist/app.js": "1"})
    first = turn(provider, session, "true")
    git(folder, "add", "-f", "dist/app.js")
    turn(provider, session, "echo 2 > dist/app.js")
    session.rewind(first["checkpoint_id"])
    assert (folder / "dist/app.js").read_text() == "1"


def test_changes_beside_the_workspace_are_named(server, provider, folder):
    repository(folder, dict.fromkeys(["a.txt", "same.txt", "docs/gone.md", "pkg/b.txt"], "1"))
    session = Session.create(server, folder / "pkg", approval="auto")
    run = turn(provider, session, "echo 2 > ../a.txt; rm ../docs/gone.md; echo 2 > ../new.txt")
    named = ["../a.txt", "../docs/gone.md", "../new.txt"]
    assert server.get(f"{run.path}/diff")["uncovered"] == named
    assert session.rewind(start_of(session))["why_uncovered"] == dict.fromkeys(named, "outside_workspace")


def test_a_file_whose_other_name_keeps_the_change_is_named(begin, provider, folder, tmp_path):
    session = begin({"a": "1\n"})
    os.link(folder / "a", tmp_path / "twin")
    turn(provider, session, "echo 2 >> a")
    assert session.rewind(start_of(session), dry_run=True)["why_uncovered"] == {"a": "hard_link"}
    assert (session.rewind(start_of(session))["uncovered"], texts(folder)) == (["a"], {"a": "1\n"})


def test_a_nested_repository_moves_back_whole(begin, provider, folder):
    (folder / "lib").mkdir()
    commit = repository(folder / "lib", {"a": "1"})
    session = begin({})
    before = work_tree(folder)
    turn(provider, session, "mv lib vendor")
    assert session.rewind(start_of(session))["uncovered"] == []
    assert (work_tree(folder), git(folder / "lib", "rev-parse", "HEAD")) == (before, commit)


def test_edits_made_while_the_server_was_dead_are_conflicts(provider, process, folder):
    session = Session.create(process, folder, approval="auto")
    first = turn(provider, session, "echo 1 | tee a mine doomed")
    in_a_tool(provider, session, folder, "echo 2 > a")
    process.stop()
    time.sleep(0.5)
    fill(folder, {"mine": "by hand", "new": "by hand"})
    (folder / "doomed").unlink()
    process.start()
    error = refusal(session, "/rewind", checkpoint_id=first["checkpoint_id"])
    assert reasons(error) == dict.fromkeys(["mine", "new", "doomed"], "after_crash")
    session.rewind(first["checkpoint_id"], on_conflict="skip")
    assert texts(folder) == {"a": "1\n", "mine": "by hand", "new": "by hand"}


def flip_a_bit(server, content):
    with closing(sqlite3.connect(server.data / "respool.db")) as database, database:
        damaged = b"\0" + bytes([content[0] ^ 1]) + content[1:]
        assert (
            database.execute("UPDATE blobs SET data = ? WHERE data = ?", (damaged, b"\0" + content)).rowcount
            == 1
        )


@pytest.mark.sqlite_only
def test_damaged_bytes_are_never_written(begin, provider, folder, tmp_path, cli):
    session = begin({"a": "1", "src/b": "precious"})
    server = session.server
    turn(provider, session, "echo 2 | tee a src/b")
    flip_a_bit(server, b"precious")
    after = state_of(folder)
    start = {"checkpoint_id": start_of(session)}
    for part, body in [
        ("/rewind", start),
        ("/fork", start | {"workspace": str(tmp_path / "new")}),
        ("/fork", start | {"worktree": True}),
    ]:
        error = refusal(session, part, **body)
        assert (error["code"], error["path"]) == ("snapshot_damaged", "src/b")
    assert (state_of(folder), state_of(tmp_path / "new"), state_of(tmp_path / "data-worktrees")) == (
        after,
        {},
        {},
    )
    backup = server.http.get("/api/backup")
    assert (backup.status_code, "src/b" in backup.text) == (409, True)
    assert "src/b" in cli("backup", tmp_path / "backup", status=1).err
    assert state_of(tmp_path / "backup") == {}
    assert "src/b" in str(server.do("/api/doctor"))


@pytest.mark.sqlite_only
def test_a_damaged_copy_is_repaired_before_the_good_one_goes(begin, provider, folder):
    session = begin({})
    turn(provider, session, "printf precious > a")
    flip_a_bit(session.server, b"precious")
    session.rewind(session.rewind(start_of(session))["undo_checkpoint_id"])
    assert texts(folder) == {"a": "precious"}


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("echo 1 >> corpus/deep/0", ["corpus"]),
        ("chmod 600 large.db", ["large.db"]),
        ("cat corpus/deep/0", []),
    ],
)
def test_a_change_inside_what_is_not_held_is_named(begin, provider, command, named):
    corpus = {f"corpus/deep/{number}": "" for number in range(9)}
    session = begin({".gitignore": "corpus\n*.db\n", "large.db": "x" * 1000} | corpus)
    turn(provider, session, command)
    assert session.rewind(start_of(session))["uncovered"] == named


@pytest.mark.parametrize(
    ("commands", "lost", "copy"),
    [
        (["gzip -k big", "rm big"], "big", "big.gz"),
        (["gzip big", "mv big.gz packed"], "big", "packed"),
        (["gzip -c big > packed; : > big"], "big", "packed"),
        (["gzip trial.log"], "trial.log", "trial.log.gz"),
        (["tar czf some.tgz photos/deep/1; rm photos/deep/1"], "photos", "some.tgz"),
        (["head -c 900 big >> a; rm big"], "big", "a"),
    ],
)
def test_a_last_copy_made_in_a_roundabout_way_is_a_conflict(begin, provider, commands, lost, copy):
    photos = {f"photos/deep/{number}": "jpeg" for number in range(9)}
    session = begin({".gitignore": "*.log\nphotos", "big": "0" * 3000, "trial.log": "1", "a": ""} | photos)
    for command in commands:
        turn(provider, session, command)
    error = refusal(session, "/rewind", checkpoint_id=start_of(session))
    assert reasons(error) == {lost: "not_held", copy: "may_be_last_copy"}


def test_a_small_edit_is_no_copy_of_a_large_file_that_was_removed(begin, provider, folder):
    session = begin({"big": "0" * 30_000, "a": "1\n"})
    turn(provider, session, "rm big; echo 2 >> a")
    assert (session.rewind(start_of(session))["uncovered"], texts(folder)) == (["big"], {"a": "1\n"})


@pytest.mark.parametrize(
    ("commands", "path"),
    [
        (["mv ../download .; echo 2 >> a"], "download"),
        (["mv ../download .; rm a"], "download"),
        (["mv ../download .; echo 2 | tee -a a download"], "download"),
        (["mv ../download a"], "a"),
        (["mv ../download .", "mv download b"], "b"),
    ],
)
def test_a_file_from_elsewhere_is_noticed_among_other_changes(begin, provider, tmp_path, commands, path):
    session = begin({"a": "1"})
    (tmp_path / "download").write_text("the only copy")
    time.sleep(0.1)  # so that it is plainly older than the run
    for command in commands:
        turn(provider, session, command)
    assert reasons(refusal(session, "/rewind", checkpoint_id=start_of(session))) == {path: "may_be_last_copy"}


def test_a_database_s_journal_is_left_with_a_database_that_is_not_held(begin, provider, folder):
    session = begin({".gitignore": "app.db*", "app.db": "x" * 1000, "app.db-wal": "old", "app.db-shm": "old"})
    turn(provider, session, "cat app.db-wal >> app.db; rm app.db-*")
    assert session.rewind(start_of(session))["uncovered"] == ["app.db", "app.db-shm", "app.db-wal"]
    assert sorted(texts(folder)) == [".gitignore", "app.db"]


@pytest.mark.parametrize("command", ["echo 2 > app.db", "echo 2 | tee app.db app.db-wal"])
def test_a_database_whose_log_someone_else_wrote_is_a_conflict(begin, provider, folder, command):
    session = begin({"app.db": "1"})
    turn(provider, session, command)
    fill(folder, {"app.db-wal": "by hand"})
    before = state_of(folder)
    done = session.rewind(start_of(session), on_conflict="skip")
    assert (reasons(done)["app.db"], state_of(folder)) == ("changed_since", before)


def test_a_copy_of_an_ignored_file_is_in_no_patch_and_its_template_is(begin, provider):
    session = begin({".gitignore": ".env\n.local", ".env": SECRET, ".local": "A=\n", "example": "A=\n"})
    run = turn(provider, session, "cp .env backup; echo B= >> example")
    for answer in (session.server.get(f"{run.path}/diff"), session.rewind(start_of(session), dry_run=True)):
        assert ("zq-" in str(answer), "B=" in str(answer)) == (False, True)


@pytest.mark.parametrize(
    "config",
    [{".config/git/ignore": ".env\n"}, {".gitconfig": "[core]\nexcludesFile = ~/mine\n", "mine": ".env\n"}],
)
def test_the_global_ignore_file_counts_without_a_repository(begin, provider, home, config):
    fill(home, config)
    session = begin({".env": SECRET})
    run = turn(provider, session, "echo X=2 >> .env")
    assert [each["secret"] for each in session.server.get(f"{run.path}/diff")["data"]] == [True]


def test_files_with_the_same_content_are_not_taken_for_each_other(provider, session, folder):
    turn(provider, session, "echo same > a")
    time.sleep(0.1)  # so that it is plainly older than the next run
    turn(provider, session, "echo same > b; echo same > c")
    turn(provider, session, "rm c")
    session.rewind(start_of(session))
    assert list(folder.iterdir()) == []


def test_an_edit_in_an_untracked_folder_beside_the_workspace_is_named(server, provider, folder):
    repository(folder, {"pkg/a": "1"})
    fill(folder, {"new/deep/b": "1", "node_modules/p/c": "1"})
    time.sleep(0.05)  # so that they are plainly older than the run
    session = Session.create(server, folder / "pkg", approval="auto")
    turn(provider, session, "echo 2 | tee -a ../new/deep/b ../node_modules/p/c")
    assert session.rewind(start_of(session))["uncovered"] == ["../new/deep/b"]


def test_a_submodule_that_git_moved_is_a_conflict(server, provider, folder, tmp_path):
    repository(tmp_path / "library", {"a": "1"})
    repository(folder, {})
    git(
        folder, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "library"), "sub"
    )
    git(folder, "commit", "-qm", "Submodule")
    session = Session.create(server, folder, approval="auto")
    turn(provider, session, "mkdir third; git mv sub third/sub")
    assert reasons(refusal(session, "/rewind", checkpoint_id=start_of(session))) == {"sub/.git": "not_held"}
