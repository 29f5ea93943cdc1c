"""End users in the page."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.native import Session

pytestmark = pytest.mark.browser


def test_sessions_search_and_usage_by_end_user(tab, server, with_key, folder):
    Session.create(server, folder, title="Hers", user="<b>ann</b>").say("a heron")
    Session.create(with_key(server, "shop"), title="His", user="bob").say("a heron")
    page = tab.page
    tab.open(server, "#/usage")
    users = page.locator(".card", has_text="Costliest end users").locator("td:first-child")
    expect(users).to_have_count(2)
    combined = page.locator(".card", has_text="Any grouping")
    for name in ("Key", "End user"):
        combined.get_by_label(name).check()
    page.get_by_label("Only this end user").fill("bob")
    page.keyboard.press("Enter")
    expect(users).to_have_text(["bob"])
    expect(combined.locator("td:first-child")).to_have_text(["shop · bob"])
    with page.expect_download() as saved:
        combined.get_by_role("link").click()
    assert Path(saved.value.path()).read_text().splitlines()[1].startswith('"shop","bob",1,')

    page.get_by_label("Which sessions to list").select_option("Of one end user")
    page.get_by_label("End user to list").fill("<b>ann</b>")
    expect(tab.rows).to_have_text(["Hers"])
    page.get_by_label("Search sessions and messages").fill("heron")
    expect(page.get_by_text("In messages")).to_be_visible()
    expect(page.locator(".session-row", has_text="His")).to_have_count(0)
    page.locator(".snippet").first.click()
    expect(page.locator(".facts")).to_contain_text("For <b>ann</b>")
