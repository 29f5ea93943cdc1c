"""Rewinding, forking and compacting in the page."""

import pytest
from playwright.sync_api import expect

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
    expect(graph.locator(".row-title")).to_have_text(["two", "too", "one", "Start"])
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
    expect(items).not_to_contain_text("turn 1")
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
    expect(items).to_contain_text("turn 1")
