"""Forks in worktrees in the page: making, comparing, merging and deleting them."""

import os
import re
from pathlib import Path
from unittest import mock

import pytest
from playwright.sync_api import expect

from tests.agents.bench import PROGRAMS, environment_for
from tests.agents.setups import setup_of
from tests.rewind.support import fill, git, prompts, repository, turn
from tests.scripted import Reply
from tests.support.native import Session

pytestmark = pytest.mark.browser


def test_a_fork_is_made_in_a_worktree_merged_and_the_merge_undone(tab, session, provider, folder):
    repository(folder, {".gitignore": ".env\n", "a": "1\n", "b": "1\n"})
    session.say("<b>Plan")
    tab.show(session)
    tab.choose("Session actions", "Fork")
    tab.dialog.get_by_label("In a worktree of its own").check()
    tab.button("Fork", tab.dialog).dblclick()
    expect(tab.page.locator(".folder-bar")).to_contain_text("respool/")
    [made] = [each for each in session.server.get("/api/sessions")["data"] if each["worktree"]]
    turn(provider, Session(session.server, made), "echo fork | tee a b; echo X=$((6*7)) > .env")
    fill(folder, {"b": "mine\n"})

    tab.button("Merge into <b>Plan").click()
    expect(tab.dialog.locator(".conflicts")).to_contain_text("b was changed on both sides")
    expect(tab.dialog.locator("ins")).to_have_text(["fork"])
    assert "X=42" not in tab.page.content()
    tab.dialog.get_by_label("Take the fork").check()
    expect(tab.dialog).to_contain_text("3 files will change")
    tab.button("Merge", tab.dialog).dblclick()
    expect(tab.dialog).to_contain_text("3 files changed in <b>Plan")
    assert (folder / "b").read_text() == "fork\n"
    tab.confirm("Undo")
    assert ((folder / "b").read_text(), prompts(session)) == ("mine\n", ["<b>Plan"])

    tab.button("Merge into <b>Plan").click()
    tab.button("Merge", tab.dialog).click()
    tab.confirm("Open the parent")
    expect(tab.thread.locator(".merge-marker summary")).to_have_text('Merged the fork "<b>Plan (fork)"')
    expect(tab.prompts).to_have_text(["<b>Plan"])
    assert [(folder / name).read_text() for name in "ab"] == ["fork\n", "mine\n"]
    tab.button("History").click()
    expect(tab.page.locator(".graph li", has_text="You are here")).to_contain_text("A merge")
    tab.button("Undo the merge").click()
    tab.confirm("Rewind")
    assert (folder / "a").read_text() == "1\n"


def test_deleting_unmerged_work_takes_a_second_yes(tab, session, provider, folder):
    repository(folder, {"a": "1\n"})
    made = session.do("/fork", worktree=True)
    fork, branch = Session(session.server, made), made["worktree"]["branch"]
    turn(provider, fork, "echo 2 > a; git commit -qam Two; echo 1 > '<b>new'")
    tab.show(fork)
    tab.choose("Session actions", "Delete")
    tab.button("Delete", tab.dialog).click()
    expect(tab.dialog.get_by_role("listitem")).to_have_text(["<b>new", "a"])
    # The second half of a double click on the first dialog's button.
    tab.button("Delete anyway").dispatch_event("click", {"detail": 2})
    expect(tab.button("Delete anyway")).not_to_have_attribute("aria-busy", "true")
    assert Path(made["workspace"]).exists()
    tab.confirm("Delete anyway")
    expect(tab.toast).to_contain_text(f"The branch {branch} has commits, so it was kept")
    assert (Path(made["workspace"]).exists(), git(folder, "log", "-1", "--format=%s", branch)) == (
        False,
        "Two",
    )


@pytest.mark.real_agents
@pytest.mark.skipif(not PROGRAMS, reason="needs the real agents: see scripts/install-agents")
def test_two_agents_get_one_task_and_are_compared(tab, serve, provider, folder, tmp_path):
    def respond(request):
        agent = (
            "pi" if any(tool["function"]["name"] == "bash" for tool in request.body["tools"]) else "builtin"
        )
        if request.body["messages"][-1]["role"] == "tool":
            return Reply(f"{agent} is done")
        return Reply(calls=[setup_of(agent).shell(f"echo {agent} > a")])

    provider.respond = respond
    repository(folder, {"a": "1\n"})
    with mock.patch.dict(os.environ, environment_for("pi", tmp_path / "home", provider.url), clear=True):
        server = serve(workspace_roots=[folder])
        tab.open(server)
        tab.page.get_by_role("checkbox", name="Pi").check()
        tab.box.fill("Change a")
        tab.button("Send").dblclick()
        cards = tab.page.locator(".attempt")
        expect(cards.get_by_role("heading", level=2)).to_have_text(["Built-in agent", "Pi"])
        for card in cards.all():
            tab.button("Allow", card).click()
        expect(cards.locator(".status")).to_have_text(["Done", "Done"])
        expect(cards.locator("ins")).to_have_text(["builtin", "pi"])

        tab.page.get_by_role("link", name="Parent session").click()
        tab.page.get_by_role("link", name="Compare").click()
        tab.page.reload()
        expect(cards.locator(".markdown")).to_have_text(["builtin is done", "pi is done"])
        expect(cards.first.locator("dd")).to_have_text([re.compile(r"\ds$"), "Unknown"])
        assert (folder / "a").read_text() == "1\n"
        tab.button("Merge", cards.last).click()
        tab.button("Merge", tab.dialog).click()
        tab.confirm("Close")
        expect(cards.last.locator("header")).to_contain_text("Merged")
        assert ((folder / "a").read_text(), len(server.get("/api/sessions")["data"])) == ("pi\n", 3)
