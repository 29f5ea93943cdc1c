"""The sandbox in the page."""

import pytest
from playwright.sync_api import expect

from tests.scripted import Call, Reply
from tests.support.native import shell

pytestmark = [pytest.mark.browser, pytest.mark.sandbox]


def test_it_is_chosen_shown_left_once_and_changed(tab, server, provider, folder):
    leave = Reply(calls=[Call("shell", {"command": "touch ../outside", "outside_sandbox": True})])
    provider.script(shell("touch ../outside"), leave, Reply("done"))
    tab.open(server)
    tab.page.get_by_label("Workspace").fill(str(folder))
    tab.page.get_by_label("Approvals").select_option("auto")
    expect(tab.page.get_by_label("Sandbox")).to_have_accessible_description(
        "Commands can do all that the server\u2019s user can."
    )
    tab.page.get_by_label("Sandbox").select_option("workspace")
    tab.box.fill("go")
    tab.box.press("Enter")
    badge = tab.page.locator(".facts .badge")
    expect(badge).to_have_text("Sandbox")
    card = tab.page.get_by_role("region", name="Approval")
    expect(card.get_by_role("button").filter(has_text="llow")).to_have_count(0)
    tab.button("Run outside the sandbox", card).click()
    expect(tab.thread).to_contain_text("A command ran into the sandbox")
    assert (folder.parent / "outside").exists()

    tab.page.get_by_role("button", name="Settings:").click()
    tab.dialog.get_by_label("Sandbox").select_option("offline")
    tab.confirm("Save")
    expect(badge).to_have_text("Offline sandbox")
    tab.button("Rewind").click()
    expect(tab.dialog).to_contain_text("allowed to run outside the sandbox")


def test_a_keys_floor_is_set_and_bounds_its_holders_choice(tab, server, folder):
    secret = server.do("/api/keys", name="ci", workspaces=[str(folder)])["secret"]
    tab.open(server, "#/keys")
    tab.choose("Actions for ci", "Change")
    tab.dialog.get_by_label("Least sandbox").select_option("workspace")
    tab.confirm("Save")
    expect(tab.page.locator("dt", has_text="Sandbox")).to_be_visible()
    tab.context.clear_cookies()
    assert tab.context.request.post(f"{server.url}/web/sign-in", data={"token": secret}).ok
    tab.go(server)
    tab.page.reload()
    expect(tab.page.get_by_label("Sandbox")).to_have_value("workspace")
    expect(tab.page.get_by_label("Sandbox").locator("option:disabled")).to_have_text(["Off"])
