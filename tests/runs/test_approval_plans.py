"""An approval shows the real diff, and is bound to it."""

import pytest

from respool.sessions.runs.file_changes import FileTracker
from respool.sessions.runs.native_turn import NativeTurn
from tests.rewind.support import fill
from tests.scripted import Call, Reply
from tests.support.native import Session, error_of, shell, write

SECRET = "A=1\nKEY=hunter2\n"


@pytest.fixture
def ask(server, provider, folder):
    fill(folder, {".gitignore": ".env\nnode_modules\n", ".env": SECRET, "node_modules/.npmrc": SECRET})
    fill(folder, {"a": "one\n", "twin": "one\n"})
    (folder / "link").symlink_to(".env")

    def ask(reply):
        provider.script(reply)
        return Session.create(server, folder).say("change it")

    return ask


def allow(run, preview, **more):
    return run.post("/approvals", call_id=preview["call_id"], decision="allow", plan=preview["plan"], **more)


def edit(path, old, new):
    return Reply(calls=[Call("edit", {"path": path, "old": old, "new": new})])


def relink(path):
    path.unlink()
    path.symlink_to("twin")


@pytest.mark.parametrize(
    ("name", "by_hand", "status", "patch"),
    [
        ("a", lambda path: path.write_text("mine\n"), "modified", "@@ -1 +1 @@\n-mine\n+two\n"),
        ("new", lambda path: path.write_text("mine\n"), "modified", "@@ -1 +1 @@\n-mine\n+two\n"),
        ("a", lambda path: path.unlink(), "added", "@@ -0,0 +1 @@\n+two\n"),
        ("a", relink, "modified", "@@ -1 +1 @@\n-one\n+two\n"),
        (".env", lambda path: path.write_text("KEY=hunter3\n"), "modified", None),
    ],
    ids=["edited", "created", "deleted", "linked", "ignored"],
)
def test_a_stale_plan_is_refused_with_the_new_diff(ask, server, folder, name, by_hand, status, patch):
    run = ask(write(name, "two\n"))
    stale = run.preview()
    by_hand(folder / name)
    refused = allow(run, stale, always=True)
    assert error_of(refused) == (409, "plan_changed")
    fresh = refused.json()["error"]
    assert [(file["status"], file["patch"]) for file in fresh["files"]] == [(status, patch)]
    assert run.now()["status"] == "waiting"
    assert server.get(f"/api/sessions/{run['session_id']}")["granted"] == []
    assert allow(run, fresh, wait=True).json()["status"] == "completed"
    assert (folder / name).read_text() == "two\n"


def test_each_client_is_held_to_what_it_saw_also_over_a_restart(ask, server, folder):
    run = ask(edit("a", "one", "two"))
    early = run.preview()
    (folder / "a").write_text("one\nmine\n")
    late = run.preview()
    server.restart()
    assert error_of(allow(run, early)) == (409, "plan_changed")
    for _ in range(2):  # the repeat comes after the write
        assert allow(run, late, headers={"Idempotency-Key": "k"}, wait=True).json()["status"] == "completed"
    assert (folder / "a").read_text() == "two\nmine\n"


@pytest.mark.parametrize(
    ("decision", "with_plan", "left"), [("allow", False, "two\n"), ("deny", True, "mine\n")]
)
def test_an_answer_without_a_plan_or_a_denial_is_never_stale(ask, folder, decision, with_plan, left):
    run = ask(write("a", "two\n"))
    plan = run.preview()["plan"] if with_plan else None
    (folder / "a").write_text("mine\n")
    assert run.answer(decision, plan=plan)["status"] == "completed"
    assert (folder / "a").read_text() == left


def edit_by_hand_before(monkeypatch, owner, method, path):
    original = getattr(owner, method)

    async def late(*arguments):
        path.write_text("mine\n")
        return await original(*arguments)

    monkeypatch.setattr(owner, method, late)


def test_an_edit_just_after_the_answer_is_asked_about_again(ask, folder, monkeypatch):
    run = ask(write("a", "two\n"))
    edit_by_hand_before(monkeypatch, FileTracker, "open", folder / "a")
    run = run.answer(plan=run.preview()["plan"])
    again = run.preview()
    assert "changed after" in again["text"] and "-mine" in again["files"][0]["patch"]
    assert run.answer(plan=again["plan"])["status"] == "completed"
    assert (folder / "a").read_text() == "two\n"


def test_an_edit_just_before_the_write_is_kept(ask, provider, folder, monkeypatch):
    run = ask(write("a", "two\n"))
    edit_by_hand_before(monkeypatch, NativeTurn, "begin", folder / "a")
    run.answer(plan=run.preview()["plan"])
    assert (folder / "a").read_text() == "mine\n"
    assert "nothing was written" in provider.requests[-1].text


@pytest.mark.parametrize(
    "reply",
    [
        write(".env", "A=2\n"),
        write("link", "A=2\n"),
        write("node_modules/.npmrc", "A=2\n"),
        edit(".env", "A=1", "A=2"),
        edit(".env", "a wrong guess", "A=2"),
    ],
    ids=["written", "through a link", "not held", "edited", "guessed at"],
)
def test_the_content_of_an_ignored_file_is_withheld(ask, reply):
    preview = ask(reply).preview()
    assert [(file["patch"], file["secret"]) for file in preview["files"]] == [(None, True)]
    assert "hunter2" not in str(preview)


def test_what_has_no_diff_says_why(ask, folder):
    (folder / "image").write_bytes(b"\0\1")
    (folder / "dos").write_bytes(b"two\r\n")
    notes = {
        "../out": "outside the workspace",
        "image": "binary file",
        "node_modules": "is a folder",
        "dos": "line ends change",
    }
    for name, note in notes.items():
        assert note in ask(write(name, "two\n")).preview()["files"][0]["note"]


@pytest.mark.parametrize(
    ("reply", "grants"),
    [
        (shell("echo hi > out.txt"), []),
        (shell("ls -l && rm -f 'a b' && rm *.x"), ["ls with any arguments", "exactly rm -f 'a b'"]),
        (write("a", "two\n"), ["every call of write"]),
    ],
)
def test_always_says_what_it_grants_and_warns_if_that_is_nothing(ask, reply, grants):
    run = ask(reply)
    assert run["pending_approvals"][0]["always_allows"] == grants
    warnings = [each["code"] for each in run.answer(always=True)["warnings"]]
    assert warnings == ([] if grants else ["nothing_granted"])
