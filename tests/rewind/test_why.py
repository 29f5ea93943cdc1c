"""`GET /api/why` and `respool why`. A turn's prompt is its command, so a line's author reads as that command."""

import json
import time
from decimal import Decimal
from pathlib import Path

from respool import Client
from respool.sessions.rewind import file_history
from tests.rewind.support import fill, git, repository, start_of, turn
from tests.support.helpers import eventually
from tests.support.native import Session, error_of, held_back, in_a_tool
from tests.support.server import TOKEN, Server

HAND = "no_run"


def why(server, path, **params):
    reply = server.http.get("/api/why", params={"path": str(path), **params})
    assert reply.is_success, reply.text
    return reply.json()


def authors(server, path, **params):
    answer = why(server, path, **params)
    return [
        (text, each["origin"] if each["turn"] is None else answer["turns"][each["turn"]]["prompt"])
        for each in answer["lines"]
        for text in each["text"]
    ]


def refused(server, path, **params):
    return error_of(server.http.get("/api/why", params={"path": str(path), **params}))


def codes(notices):
    return [each["code"] for each in notices]


def notes(server, path, **params):
    return [codes(each["notes"]) for each in why(server, path, **params)["turns"]]


def append(path, line):
    path.write_text(f"{path.read_text()}{line}\n")


def test_lines_keep_their_authors_across_sessions_folders_and_hand_edits(serve, provider, folder):
    server = serve(models={"scripted": {"price": {"input": 1, "output": 1}}})
    fill(folder, {"lib/f": "before\n"})
    file = folder / "lib/f"
    outer = Session.create(server, folder, approval="auto")
    inner = Session.create(server, folder / "lib", approval="auto", model="unpriced")
    first = turn(provider, outer, one := "echo one >> lib/f")
    append(file, "between")
    turn(provider, inner, two := "sed -i '1i two' f")
    turn(provider, outer, "echo other > g; chmod +x lib/f")
    append(file, "after")

    expected = [("two", two), ("before", HAND), ("one", one), ("between", HAND), ("after", HAND)]
    assert authors(server, file) == authors(server, "project/lib/f") == expected
    assert [(each["prompt"], each["cost_usd"] is None) for each in why(server, file)["turns"]] == [
        (two, True),
        (one, False),
    ]
    with Client(server.url, TOKEN) as client:
        (found,) = client.why(file, line=3).turns
    assert (found.run_id, found.session_id, found.agent) == (first["id"], outer.id, "builtin")
    assert [each["model"] for each in why(server, file)["turns"]] == ["unpriced", "scripted"]
    assert found.entry_id == outer.entries("user")[0]["id"]
    whole = Decimal(server.get("/api/usage", session=outer.id)["total"]["cost_usd"])
    assert found.cost_usd + Decimal(why(server, folder / "g")["turns"][0]["cost_usd"]) == whole
    assert refused(server, file, line=6) == (400, "line_out_of_range")
    assert authors(server, file, line=4, end_line=9) == expected[3:]
    assert codes(why(server, file, line=4, end_line=9)["warnings"]) == ["past_the_end"]


def test_moving_lines_renaming_and_changing_line_ends_write_nothing(server, session, provider, folder):
    turn(provider, session, one := r"printf 'a {\n}\nb\nc\nd\ne\n' > f")
    turn(provider, session, r"printf '\357\273\277b\r\nc\r\nd\r\ne\r\na {\r\n}' > f")
    turn(provider, session, three := r"mkdir lib; mv f lib/g; printf '\nnew\n' >> lib/g")
    (folder / "lib/g").rename(folder / "h")
    turn(provider, session, "touch other")
    (folder / "h").rename(folder / "i")
    append(folder / "i", "mine")

    moved = [(line, one) for line in ("b", "c", "d", "e", "a {", "}")]
    assert authors(server, folder / "i") == [*moved, ("new", three), ("mine", HAND)]
    assert [(each["change"], each["renamed_from"]) for each in why(server, folder / "i")["turns"]] == [
        ("renamed", str(folder / "f")),
        ("modified", None),
        ("added", None),
    ]


def test_what_a_rewind_or_its_undo_brings_back_is_its_first_authors(server, session, provider, folder):
    file = folder / "f"
    first = turn(provider, session, one := "echo one > f")
    for number in range(9):
        turn(provider, session, last := f"echo {number} > f")
    undo = session.rewind(first["checkpoint_id"])["undo_checkpoint_id"]
    append(file, "mine")
    assert authors(server, file) == [("one", one), ("mine", HAND)]
    newest = why(server, file)["turns"][0]
    assert (newest["prompt"], newest["rolled_back"], newest["line_count"]) == (last, True, 0)

    session.rewind(undo, on_conflict="overwrite")
    assert authors(server, file) == [("8", last)]
    session.rewind(first["checkpoint_id"])
    turn(provider, session, again := "echo 8 >f")
    assert authors(server, file) == [("8", again)]


def test_a_merge_points_to_the_forks_turn_while_there_is_one(server, session, provider, folder):
    turn(provider, session, one := "seq 3 > f")
    made = session.do("/fork", worktree=True)
    fork = Session(server, made)
    turn(provider, fork, forked := "echo forked >> f")
    turn(provider, session, own := "sed -i '1i own' f")
    shared = [("1", one), ("2", one), ("3", one), ("forked", forked)]
    assert authors(server, Path(made["workspace"], "f")) == shared

    fork.do("/merge")
    assert authors(server, folder / "f") == [("own", own), *shared]
    assert notes(server, folder / "f", line=5) == [["merged"]]
    assert server.http.delete(fork.path).is_success
    assert notes(server, folder / "f", line=5) == [["merge"]]


def test_runs_that_overlap_or_have_not_ended_are_unsure(server, session, provider, folder):
    waiting, gate = held_back(provider, session)
    (folder / "early").write_text("1\n")
    turn(provider, Session.create(server, folder, approval="auto"), write := "echo 1 > f")
    assert notes(server, folder / "early") == [["in_progress"]]
    gate.set()
    waiting.wait()
    assert authors(server, folder / "f") == [("1", write)]
    assert notes(server, folder / "f", line=1) == [["contested"], ["contested"]]
    assert notes(server, folder / "early") == [[]]


def test_a_change_after_a_crash_is_unsure(process, provider, folder):
    in_a_tool(provider, Session.create(process, folder, approval="auto"), folder, "echo 1 > own")
    process.stop()
    time.sleep(0.5)
    fill(folder, {"late": "by hand"})
    process.start()
    assert (notes(process, folder / "own"), notes(process, folder / "late")) == ([[]], [["after_crash"]])


def test_lines_that_git_brought_say_so(server, session, provider, folder):
    repository(folder, {"f": "base\n", "g": "base\n"})
    git(folder, "checkout", "-qb", "theirs")
    fill(folder, {"f": "base\ntheirs\n", "g": "theirs\n"})
    git(folder, "commit", "-qam", "Theirs")
    git(folder, "checkout", "-q", "main")
    git(folder, "config", "alias.go", "checkout")
    turn(provider, session, own := "git checkout -qb mine; echo own >> f; git commit -qam Own")
    turn(provider, session, "git go -q theirs")
    assert notes(server, folder / "f", line=2) == [["git"]]

    turn(provider, session, "git checkout -q mine")
    assert authors(server, folder / "f") == [("base", HAND), ("own", own)]
    assert notes(server, folder / "f", line=2) == [[]]
    turn(provider, session, "git checkout theirs -- g")
    assert "`git checkout`" in why(server, folder / "g", line=1)["turns"][0]["notes"][0]["message"]


def test_files_without_lines_have_turns_and_secrets_stay_hidden(serve, provider, folder):
    server = serve(snapshots={"max_file_bytes": 1000})
    fill(folder, {".gitignore": ".env*\n", "source": "KEY=hunter2\n", "doomed": "1\n"})
    session = Session.create(server, folder, approval="auto")
    turn(
        provider,
        session,
        r"printf '\0' > binary; seq 999 > large; rm doomed; ln -s source link; rev source > .env",
    )
    turn(provider, session, "cp .env copy")
    fill(folder, {".env.new": "2retnuh", "copy by hand": (folder / ".env").read_text()})

    expected = {
        "binary": ("binary", ["added"]),
        "large": ("too_large", ["added"]),
        "doomed": ("deleted", ["deleted"]),
        "link": ("link", ["added"]),
        ".env": ("ignored", ["added"]),
        "copy": ("ignored", ["added"]),
        ".env.new": ("ignored", []),
        "copy by hand": ("ignored", []),
    }
    for name, (kind, changes) in expected.items():
        answer = why(server, folder / name, line=99)
        assert (answer["kind"], [each["change"] for each in answer["turns"]]) == (kind, changes), name
        assert (answer["lines"], answer["line_count"], codes(answer["warnings"])[0]) == ([], None, "no_lines")
        assert "2retnuh" not in json.dumps(answer)
    (folder / ".gitignore").unlink()
    assert why(server, folder / ".env")["kind"] == "ignored"


def test_what_was_cleaned_up_deleted_or_beyond_the_limit_is_said(serve, provider, folder, monkeypatch):
    server = serve(retention={"max_checkpoints": 2})
    session, file = Session.create(server, folder, approval="auto"), folder / "f"
    for number in range(3):
        turn(provider, session, last := f"echo {number} >> f")
    with monkeypatch.context() as patch:
        patch.setattr(file_history, "MAX_SPANS", 1)
        assert authors(server, file) == [("0", "unknown"), ("1", "unknown"), ("2", last)]
        assert codes(why(server, file)["warnings"]) == ["history_too_long"]

    server.do("/api/gc", enforce=True)
    assert authors(server, file) == [("0", "unknown"), ("1", "unknown"), ("2", last)]
    assert codes(why(server, file)["warnings"]) == ["snapshots_gone"]
    fill(folder, {"mine": "1\n"})
    assert authors(server, folder / "mine") == [("1", HAND)]

    other = Session.create(server, folder, approval="auto")
    turn(provider, other, "echo private | rev > g")
    server.http.delete(other.path)
    assert "private" not in json.dumps(why(server, folder / "g"))
    server.do("/api/gc")
    eventually(lambda: "sessions_deleted" in codes(why(server, folder / "g")["warnings"]))


def test_only_the_callers_own_workspaces_and_sessions_are_searched(server, session, provider, folder):
    fill(folder.parent, {"outside/f": "1\n"})
    turn(provider, session, "echo 1 > f; ln -s ../outside out; ln -s . here; mkdir lib")
    for path in (folder / "out/f", folder / "../outside/f", server.data / "token"):
        assert refused(server, path) == (404, "outside_workspace")
    assert why(server, folder / "here/f")["path"] == str(folder / "f")
    assert refused(server, folder / "lib") == (400, "not_a_file")
    assert refused(server, folder / "never") == (404, "file_not_found")
    assert refused(server, "a\0b")[0] == refused(server, folder / "f", line=2, end_line=1)[0] == 400

    holder = Server(server.data, server.database)
    holder.connect(server.url, server.do("/api/keys", name="k", workspaces=[str(folder)])["secret"])
    with holder.http:
        assert refused(holder, folder / "f") == (404, "outside_workspace")
        Session.create(holder, folder)
        assert authors(holder, "f") == [("1", HAND)]
        assert codes(why(holder, "f")["warnings"]) == ["own_sessions_only"]


def test_the_command_takes_paths_from_the_current_folder(server, session, provider, folder, cli, monkeypatch):
    fill(folder, {"lib/a:2": "mine\n"})
    run = turn(provider, session, "echo theirs >> lib/a:2")
    session.rewind(start_of(session), scope="conversation")
    monkeypatch.chdir(folder / "lib")
    remote = cli("why", "a:2:1-2", "--json", "--url", server.url, env={"RESPOOL_TOKEN": TOKEN})
    assert remote.json == why(server, folder / "lib/a:2")

    server.stop()  # the one that the command starts has only the current folder as its root
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    printed = cli("why", "../lib/a:2").out
    assert printed.startswith("no run wrote this  1  mine\n[1]                2  theirs\n\n[1] echo theirs")
    assert all(each in printed for each in ("builtin", "cost unknown", "rewound", run["id"]))
    assert "mine" not in cli("why", "../lib/a:2:2").out
    assert "has 2 lines" in cli("why", "../lib/a:2:3", status=1).err
