"""Rewinding, forking and compacting in the page."""

import re

import pytest
from playwright.sync_api import expect

from tests.rewind.support import fill, git, repository, turn
from tests.scripted import Reply
from tests.support.helpers import contents
from tests.support.native import in_a_tool, write

pytestmark = pytest.mark.browser


def test_conflicts_are_shown_first_and_only_the_files_can_go_back(tab, session, provider, folder):
    provider.script(write("a.txt", "theirs\n"), write("b.txt", "theirs\n"))
    session.say("write two")
    (folder / "a.txt").write_text("mine\n")
    tab.show(session)
    tab.button("Rewind").click()
    tab.dialog.get_by_label("Files", exact=True).check()
    expect(tab.dialog).to_contain_text("The conversation stays as it is")
    expect(tab.dialog.locator(".conflicts")).to_have_text("a.txt was changed by someone else afterwards")
    tab.dialog.get_by_label("Rewind them too").check()
    tab.confirm("Rewind")
    assert list(folder.iterdir()) == []
    expect(tab.page.locator(".banners")).to_contain_text("2 files went back.")

    tab.button("Undo").click()
    expect(tab.button("Undo")).to_have_count(0)
    expect(tab.prompts).to_have_text(["write two"])
    assert (folder / "a.txt").read_text() == "mine\n"


def test_an_edit_after_the_preview_stops_the_rewind(tab, session, provider, folder):
    in_a_tool(provider, session, folder, "echo theirs > a.txt")
    tab.show(session)
    tab.button("Rewind").click()
    expect(tab.button("Rewind", tab.dialog)).to_be_disabled()
    tab.button("Stop the run").click()
    expect(tab.dialog).to_contain_text("1 file will change")
    (folder / "a.txt").write_text("mine\n")
    tab.button("Rewind", tab.dialog).click()
    expect(tab.dialog).to_contain_text("1 conflict")
    tab.confirm("Rewind")
    expect(tab.prompts).to_have_count(0)
    assert (folder / "a.txt").read_text() == "mine\n"


def test_git_goes_back_only_if_asked_and_the_toast_says_what_happened(tab, session, provider, folder):
    first = repository(folder, {"a": "1\n"})
    commit = "echo 2 > a; git commit -qam '<i>Two'; git checkout -qb '<b>new'"
    turn(provider, session, f"{commit}; echo 3 > a; git stash -qm later")
    tab.show(session)
    tab.button("Rewind").click()
    changes = tab.dialog.locator(".git-changes")
    expect(changes).to_contain_text(re.compile(f"stays on <b>new at .* was on main at {first[:7]}"))
    expect(changes.get_by_role("listitem")).to_contain_text(["<i>Two", "stash@{0}"])
    expect(tab.dialog.locator(".conflicts")).to_contain_text("Git is on another branch than it was then")
    expect(tab.dialog).to_contain_text("No file will change")

    tab.dialog.get_by_label("Go back to that branch and commit too").check()
    expect(tab.dialog).to_contain_text("1 file will change")
    expect(tab.dialog.locator(".conflicts")).to_have_count(0)
    tab.button("Rewind", tab.dialog).dblclick()
    expect(tab.toast).to_contain_text(f"Git is back on main at {first[:7]}")
    assert git(folder, "status", "--porcelain", "--branch") == "## main"

    tab.button("Undo").click()
    expect(tab.toast).to_contain_text("Git is back on <b>new")
    assert git(folder, "log", "-1", "--format=%s") == "<i>Two"


def test_a_pushed_commit_stays_when_a_message_is_resent(tab, session, provider, folder):
    repository(folder, {"a": "1\n"})
    turn(provider, session, "echo 2 > a; git commit -qam Two; git update-ref refs/remotes/origin/main HEAD")
    tab.show(session)
    tab.button("Edit and resend").click()
    tab.dialog.get_by_label("Edited message").fill("again")
    go_back = tab.dialog.get_by_label("Go back to that branch and commit too")
    go_back.check()
    expect(tab.dialog.locator(".conflicts")).to_contain_text("one of the commits has been pushed")
    go_back.uncheck()
    tab.confirm("Rewind and send")
    expect(tab.toast).to_contain_text(re.compile("Git is still on main at .* It keeps 1 commit"))
    expect(tab.prompts).to_have_text(["again"])
    assert git(folder, "status", "--porcelain") == " M a"


def test_what_a_rewind_cannot_show_or_put_back_is_named(tab, session, provider, folder):
    fill(folder, {".gitignore": ".env\nnode_modules\ndist\n", ".env": "KEY=hunter2\n"})
    fill(folder, {"node_modules/p": "", "dist/d": ""})
    turn(provider, session, "echo X=$((6*7)) >> .env; mv node_modules deps; rm -r dist")
    tab.show(session)
    tab.thread.locator(".changes > summary").click()
    expect(tab.thread.locator(".file", has_text=".env")).to_contain_text("its content is not shown")
    tab.button("Rewind").click()
    tab.dialog.get_by_label("Files", exact=True).check()
    expect(tab.dialog).to_contain_text("The conversation stays as it is")
    expect(tab.dialog.locator(".file", has_text=".env")).to_contain_text("its content is not shown")
    expect(tab.dialog.locator(".file", has_text="node_modules")).to_contain_text("It is now at deps")
    expect(tab.dialog.locator(".uncovered")).to_contain_text(re.compile("Not taken back: .*dist"))
    assert not re.search("hunter2|X=42", tab.page.content())
    tab.confirm("Rewind")
    assert (folder / ".env").read_text() == "KEY=hunter2\n"
    tab.button("History").click()
    here = tab.page.locator(".graph li", has_text="You are here")
    expect(here).to_contain_text(re.compile("Rewound to the start.*Files only"))

    session.server.http.patch(session.path, json={"approval": "ask"})
    provider.script(write(".env", "KEY=new\n"))
    tab.say("replace it")
    expect(tab.page.locator(".approval")).to_contain_text("That replaces all that is in the file")
    assert "hunter2" not in tab.page.content()


def test_a_folder_that_has_moved_is_followed(tab, session, provider, folder):
    turn(provider, session, "echo 1 > a")
    moved = folder.rename(folder.with_name("moved"))
    tab.show(session)
    tab.button("It has moved").click()
    tab.dialog.get_by_label("Folder").fill(str(moved))
    tab.confirm("Use this folder")
    expect(tab.button("It has moved")).to_have_count(0)
    tab.button("Rewind").click()
    tab.confirm("Rewind")
    assert list(moved.iterdir()) == []

    with tab.page.expect_download() as download:
        tab.choose("Session actions", "Export with snapshots")
    assert download.value.url.endswith(f"{session.path}/export?format=jsonl&snapshots=true")


def test_edit_and_resend_makes_a_branch_that_the_picture_leads_back_to(tab, session, provider):
    session.say("one")
    session.say("too")
    tab.show(session)
    tab.button("Edit and resend").last.click()
    tab.dialog.get_by_label("Edited message").fill("two")
    tab.confirm("Rewind and send")
    expect(tab.prompts).to_have_text(["one", "two"])
    expect(tab.answers).to_have_count(2)
    assert contents(provider.requests[-1])[1:] == ["one", "ok", "two"]

    tab.button("History").click()
    graph = tab.page.locator(".graph")
    expect(graph.locator(".row-title")).to_have_text(
        ["two", "Rewound to the end of “one”", "too", "one", "Start"]
    )
    expect(graph.locator("circle.aside")).to_have_count(1)
    graph.get_by_title("too", exact=True).click()
    tab.confirm("Rewind")
    expect(tab.prompts).to_have_text(["one", "too"])
    tab.button("Add a checkpoint").click()
    tab.dialog.get_by_label("Label").fill("safe")
    tab.confirm("Add")
    expect(graph.get_by_role("listitem").filter(has_text="You are here")).to_contain_text("safe")

    tab.button("Fork from here").first.click()
    tab.confirm("Fork")
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("one (fork)")
    expect(tab.prompts).to_have_text(["one"])
    expect(tab.button("Rewind")).to_have_count(1)
    tab.page.get_by_role("link", name="Parent session").click()
    tab.button("History").click()
    expect(graph.get_by_role("link")).to_contain_text("one (fork)")


def test_a_compaction_has_a_marker_with_its_summary_and_ways_back(tab, session, provider):
    for number in range(3):
        provider.script(Reply("word " * 2000))
        session.say(f"turn {number}")
    tab.show(session)
    tab.button("Context").click()
    items = tab.page.locator(".context-items")
    expect(items).to_contain_text("turn 0")
    provider.script(Reply("They spoke of words."))
    tab.choose("Session actions", "Compact")
    tab.confirm("Compact")
    expect(items).to_contain_text("They spoke of words.")
    tab.say("after")
    expect(tab.answers.last).to_have_text("ok")
    expect(tab.button("Rewind")).to_have_count(4)

    marker = tab.thread.locator(".compaction")
    marker.get_by_text("Compacted from").click()
    expect(marker).to_contain_text("They spoke of words.")
    tab.button("Branch from before it").click()
    tab.confirm("Cancel")
    tab.button("Restore from before it").click()
    tab.confirm("Rewind")
    expect(marker).to_have_count(0)
    expect(items.get_by_text("turn 1", exact=True).first).to_be_visible()


def test_the_notice_of_a_rewind_says_when_no_file_went_back(tab, session, provider, folder):
    provider.script(write("a.txt", "theirs\n"))
    session.say("write")
    (folder / "a.txt").write_text("mine\n")
    tab.show(session)
    tab.button("Rewind").click()
    tab.confirm("Rewind")
    expect(tab.page.locator(".banners")).to_contain_text("The conversation was rewound. No file changed.")
