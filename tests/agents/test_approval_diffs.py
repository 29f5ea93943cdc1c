"""Each real agent's writes and edits show as the diff that they then make, and are bound to it."""

import difflib

import pytest

from tests.agents.setups import real
from tests.scripted import Call, Reply
from tests.support.helpers import eventually
from tests.support.native import error_of

TEXT = "one\ntwo\nthree\nfour\n"
PATCH = "*** Begin Patch\n*** Update File: {}\n@@\n one\n-two\n+2\n three\n*** End Patch"


def edit(bench, path):
    """A call that changes the line `two`."""
    return {
        "pi": Call("edit", {"path": f"@{path.name}", "edits": [{"oldText": "two", "newText": "2"}]}),
        "claude": Call("Edit", {"file_path": str(path), "old_string": "two", "new_string": ""}),
        "opencode": Call("edit", {"filePath": path.name, "oldString": "two", "newString": "2"}),
        "codex": bench.setup.shell(f"apply_patch <<'END'\n{PATCH.format(path.name)}\nEND"),
    }[bench.agent]


def reading(bench, path):
    """Some agents change only what they have read."""
    calls = {
        "claude": Call("Read", {"file_path": str(path)}),
        "opencode": Call("read", {"filePath": str(path)}),
    }
    return [Reply(calls=[calls[bench.agent]])] if bench.agent in calls else []


def diff(before, after):
    return "".join(list(difflib.unified_diff(before.splitlines(True), after.splitlines(True)))[2:])


def allow(run, preview, **more):
    return run.post("/approvals", call_id=preview["call_id"], decision="allow", plan=preview["plan"], **more)


def test_the_diff_is_real_and_an_edit_by_hand_is_asked_about(external_agent):
    bench, path = external_agent, external_agent.folder / "a.txt"
    session = bench.open("ask")
    for call in (edit(bench, path), bench.setup.write(str(path), "one\nnew\n")):
        path.write_text(TEXT)
        bench.provider.script(*reading(bench, path), Reply(calls=[call]), Reply("done"))
        run = session.say("change it")
        stale = run.preview()
        path.write_text(TEXT + "mine\n")
        assert error_of(allow(run, stale)) == (409, "plan_changed")
        assert path.read_text() == TEXT + "mine\n"
        # Claude Code refuses by itself to write over what it has not read.
        before = TEXT if bench.agent == "claude" else TEXT + "mine\n"
        path.write_text(before)
        fresh = run.preview()
        assert allow(run, fresh, wait=True).json()["status"] == "completed"
        shown = [(file["path"], file["patch"]) for file in fresh["files"]]
        assert shown == [("a.txt", diff(before, path.read_text()))], session.results()
        assert "-two\n" in shown[0][1]


@pytest.mark.parametrize("agent", [real("pi"), real("opencode")])
def test_the_second_of_two_writes_to_a_file_is_shown_against_the_first(bench_for, agent):
    bench = bench_for(agent)
    path = bench.folder / "a.txt"
    bench.provider.script(Reply(calls=[bench.setup.write(str(path), text) for text in ("1\n", "2\n")]))
    run = bench.open("ask").say("write twice")
    if agent == "opencode":  # it asks about both at once, and both answers are sent before either write
        eventually(lambda: len(run.now()["pending_approvals"]) == 2)
        run = run.now()
    for preview in [run.preview(index) for index in range(len(run["pending_approvals"]))]:
        allow(run, preview)
    eventually(lambda: path.exists() and path.read_text())
    first, run = path.read_text(), run.wait()
    second = run.preview()
    assert run.answer(plan=second["plan"])["status"] == "completed"
    assert second["files"][0]["patch"] == diff(first, path.read_text()) != ""


@pytest.mark.parametrize("agent", [real("codex"), real("opencode")])
def test_a_patch_of_several_files(bench_for, agent):
    bench = bench_for(agent)
    patch = PATCH.format("a\n*** Move to: b").replace(
        "*** End", "*** Delete File: c\n*** Add File: d\n+new\n*** End"
    )
    before = {"a": TEXT, "b": "lost\n", "c": "gone\n", "d": "old\n"}
    for name, text in before.items():
        (bench.folder / name).write_text(text)
    call, settings = bench.setup.shell(f"apply_patch <<'END'\n{patch}\nEND"), {}
    if agent == "opencode":  # it offers this tool only to models of that name
        config = bench.home / ".config/opencode/opencode.json"
        config.write_text(config.read_text().replace('"other"', '"gpt-5"'))
        call, settings = Call("apply_patch", {"patchText": patch}), {"model": "mock/gpt-5"}
    bench.provider.script(Reply(calls=[call]))
    run = bench.open("ask", **settings).say("patch")
    preview = run.preview()
    assert run.answer(plan=preview["plan"])["status"] == "completed"
    after = {path.name: path.read_text() for path in bench.folder.iterdir()}
    assert sorted(after) == ["b", "d"]
    expected = {name: diff(text, after.get(name, "")) for name, text in before.items()}
    assert {file["path"]: file["patch"] for file in preview["files"]} == expected
