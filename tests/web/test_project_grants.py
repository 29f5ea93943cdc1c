"""Allowing a call for the project, in the page."""

import pytest
from playwright.sync_api import expect

from tests.scripted import Reply
from tests.support.native import Session, shell

pytestmark = pytest.mark.browser


def test_a_call_is_allowed_for_the_project_and_taken_back(tab, server, provider, folder):
    provider.script(shell("mkdir a"), Reply("done"))
    tab.show(Session.create(server, folder))
    tab.say("go")
    tab.button("Always, in this project").click()
    expect(tab.answers).to_have_text(["done"])
    tab.show(Session.create(server, folder))
    expect(tab.answers).to_have_count(0)  # the first session has left the page
    tab.page.get_by_role("button", name="Settings:").click()
    revoke = tab.button("Take back: mkdir with any arguments")
    revoke.click()
    expect(revoke).to_be_hidden()
    assert server.get("/api/grants")["data"] == []
