"""The operator's page of pairings."""

import pytest
from playwright.sync_api import expect

from tests.web.test_access import PHONE, card, fill, fits

pytestmark = pytest.mark.browser


def test_the_operator_lets_senders_in_and_removes_one(tab, server):
    server.do("/api/pairings", bridge="telegram", sender="7", name="<b>Ann</b>")
    code = server.do("/api/pairings", bridge="slack", sender="U8")["code"]
    tab.page.set_viewport_size(PHONE)
    tab.open(server, "#/pairings")
    expect(card(tab, "Telegram 7")).to_contain_text("<b>Ann</b>")
    assert fits(tab)

    card(tab, "Telegram 7").get_by_role("button", name="Confirm").click()
    tab.confirm("Let in")
    expect(card(tab, "Telegram 7")).to_contain_text("Paired")
    tab.button("Enter a code").click()
    fill(tab, Code=code.lower())
    tab.confirm("Let in")
    expect(card(tab, "Slack U8")).to_contain_text("Paired")

    tab.choose("Actions for Telegram 7", "Remove")
    tab.confirm("Remove")
    expect(card(tab, "Telegram 7")).to_have_count(0)
    assert [(each["sender"], each["status"]) for each in server.get("/api/pairings")["data"]] == [
        ("U8", "paired")
    ]
