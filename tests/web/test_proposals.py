"""An approval's card: its diff, and what its buttons allow."""

import re

from playwright.sync_api import expect

from tests.scripted import Reply
from tests.support.native import Session, shell, write


def test_a_call_is_allowed_only_as_it_was_shown(tab, server, provider, folder):
    (folder / "a").write_text("one\n")
    provider.script(write("a", "two\n"), Reply("done"))
    session, held = Session.create(server, folder), []
    session.say("go")
    tab.page.route(re.compile(r"/approvals/"), lambda route: held.append(route), times=1)
    tab.show(session)
    card = tab.page.get_by_role("region", name="Approval")
    expect(tab.button("Allow")).to_be_disabled()
    expect(tab.button("Always allow every call of write")).to_be_disabled()
    held[0].continue_()
    expect(card.locator("del")).to_have_text(["one"])

    (folder / "a").write_text("one\nmine\n")
    tab.button("Allow").click()
    expect(card.locator("del")).to_have_text(["one", "mine"])
    expect(card).to_contain_text("nothing was written")
    assert (folder / "a").read_text() == "one\nmine\n"
    tab.button("Allow").click()
    expect(tab.answers).to_have_text(["done"])
    assert (folder / "a").read_text() == "two\n"


def test_always_allow_says_what_it_grants_or_is_not_offered(tab, server, provider, folder):
    provider.script(shell("echo hi > out.txt", "mkdir a", "mkdir b"), Reply("done"))
    tab.show(Session.create(server, folder))
    tab.say("go")
    card = tab.page.get_by_role("region", name="Approval")
    expect(card.get_by_role("button")).to_have_text(["Allow", "Deny"])
    tab.button("Allow").click()
    tab.button("Always allow mkdir with any arguments").click()
    expect(tab.answers).to_have_text(["done"])
