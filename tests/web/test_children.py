"""A call that a child session works for."""

import pytest
from playwright.sync_api import expect

from tests.scripted import Call, Reply
from tests.support.native import Session, shell

pytestmark = pytest.mark.browser


def test_a_call_leads_to_its_child_and_back(tab, server, provider, folder):
    delegate = Reply(calls=[Call("delegate", {"task": "Count the files"})])
    provider.script(delegate, shell("touch counted"), Reply("There are none."), Reply("It found none."))
    tab.show(Session.create(server, folder))
    tab.say("go")
    link = tab.page.get_by_role("link", name="Open the child session")
    expect(link).to_be_visible()  # while the child still works
    tab.button("Allow").click()
    expect(tab.answers).to_have_text(["It found none."])

    link.click()
    expect(tab.answers).to_have_text(["There are none."])
    expect(tab.box).to_be_hidden()
    tab.page.get_by_role("link", name="Works for another session").click()
    expect(link).to_be_visible()
