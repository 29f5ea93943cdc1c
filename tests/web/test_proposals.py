"""An approval's card: its diff, and what its buttons allow."""

import re

import pytest
from playwright.sync_api import expect

from tests.agents.conftest import PROGRAMS, bench_for  # noqa: F401
from tests.scripted import Reply
from tests.support.native import Session, shell, write

pytestmark = pytest.mark.browser


def test_a_call_is_allowed_only_as_it_was_shown(tab, server, provider, folder):
    (folder / "a").write_text("one\n")
    provider.script(write("a", "two\n"), Reply("done"))
    session = Session.create(server, folder)
    session.say("go")
    release = tab.hold(re.compile(r"/approvals/"))
    tab.show(session)
    card = tab.page.get_by_role("region", name="Approval")
    expect(tab.button("Allow")).to_be_disabled()
    expect(tab.button("Always allow every call of write")).to_be_disabled()
    release()
    expect(card.locator("del")).to_have_text(["one"])

    (folder / "a").write_text("one\nmine\n")
    tab.button("Allow").click()
    expect(card.locator("del")).to_have_text(["one", "mine"])
    expect(card).to_contain_text("nothing was written")
    assert (folder / "a").read_text() == "one\nmine\n"
    tab.button("Allow").click()
    expect(tab.answers).to_have_text(["done"])
    assert (folder / "a").read_text() == "two\n"


@pytest.mark.real_agents
@pytest.mark.skipif(not PROGRAMS, reason="needs the real agents")
def test_an_external_agent_that_writes_over_a_file_shows_what_is_lost(tab, bench_for):  # noqa: F811
    bench = bench_for("pi")
    (bench.folder / "a").write_text("kept\nlost\n")
    bench.provider.script(bench.write("a", "kept\nnew\n"))
    bench.open("ask").say("go")
    tab.show(bench.session)
    card = tab.page.get_by_role("region", name="Approval")
    expect(card.locator("del")).to_have_text(["lost"])
    expect(card.locator("ins")).to_have_text(["new"])


def test_always_allow_says_what_it_grants_or_is_not_offered(tab, server, provider, folder):
    provider.script(shell("echo hi > out.txt", "mkdir a", "mkdir b"), Reply("done"))
    tab.show(Session.create(server, folder))
    tab.say("go")
    card = tab.page.get_by_role("region", name="Approval")
    expect(card.get_by_role("button")).to_have_text(["Allow", "Deny"])
    tab.button("Allow").click()
    tab.button("Always allow mkdir with any arguments").click()
    expect(tab.answers).to_have_text(["done"])
