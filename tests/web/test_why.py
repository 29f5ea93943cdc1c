"""The turns behind a file, in the page."""

import pytest
from playwright.sync_api import expect

from tests.rewind.support import fill, turn

pytestmark = pytest.mark.browser


def test_a_changed_file_or_a_typed_line_leads_to_its_turn(tab, session, provider, folder):
    fill(folder, {"a #1?.txt": "<b>mine</b>\n"})
    turn(provider, session, command := "echo theirs >> 'a #1?.txt'")
    tab.show(session)
    tab.page.get_by_text("1 file changed").click()
    tab.thread.get_by_role("link", name="Why").click()
    expect(tab.page.locator(".why-range")).to_have_text(["No run wrote this<b>mine</b>", f"1{command}theirs"])

    box = tab.page.get_by_label("File", exact=True)
    box.fill("project/a #1?.txt:3")
    box.press("Enter")
    expect(tab.page.get_by_role("alert")).to_contain_text("The file has 2 lines")
    box.fill("project/a #1?.txt:2")
    box.press("Enter")
    expect(tab.page.locator(".why-range")).to_have_count(1)
    expect(tab.page.locator(".why-turns")).to_contain_text("cost unknown")
    tab.page.locator(".why-turns").get_by_role("link").click()
    expect(tab.prompts).to_contain_text([command])
    assert tab.page.url.endswith(f"{session.id}/{session.entries('user')[0]['id']}")
