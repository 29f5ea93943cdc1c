"""Erasing from the page."""

import pytest
from playwright.sync_api import expect

from tests.retention.support import titles
from tests.scripted import Reply
from tests.support.native import Session

pytestmark = pytest.mark.browser


def test_a_string_is_erased_after_a_preview_that_is_current(tab, server, provider):
    session = Session.create(server)
    provider.script(Reply("So it is hunter22."))
    session.say("My password is hunter22")
    tab.show(session)
    tab.button("Erase message").click()
    tab.dialog.get_by_label("Only this text").fill("hunter22")
    expect(tab.dialog).to_contain_text("The content of 2 messages")
    session.say("Yes, hunter22")
    tab.button("Erase", tab.dialog).click()
    expect(tab.dialog).to_contain_text("The content of 3 messages")
    tab.confirm("Erase")
    expect(tab.prompts).to_have_text(["My password is [erased]", "Yes, [erased]"])
    expect(tab.page.locator("body")).not_to_contain_text("hunter22")


def test_an_end_user_is_erased(tab, server):
    server.ask("Hello", user="team/ana")
    tab.open(server, "#/storage")
    tab.button("Erase an end user").click()
    tab.dialog.get_by_label("End user").fill("team/ana")
    expect(tab.dialog).to_contain_text("All of 1 session")
    tab.confirm("Erase")
    assert titles(server) == []
