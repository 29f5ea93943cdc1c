"""The page as a key's holder sees it, and the operator's pages of keys and budgets."""

from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.scripted import Reply
from tests.support.native import Session, write

pytestmark = pytest.mark.browser

PRICED = {"scripted": {"price": {"input": "1000", "output": "0"}}}
PHONE = {"width": 360, "height": 700}


def sign_in(tab, server, secret):
    tab.go(server)
    tab.page.get_by_label("Token or key").fill(secret)
    tab.button("Sign in").click()


def card(tab, name):
    return tab.page.get_by_role("region", name=name, exact=True)


def fill(tab, **fields):
    for label, text in fields.items():
        tab.dialog.get_by_label(label.replace("_", " "), exact=True).fill(text)


def fits(tab):
    boxes = tab.page.locator("html, .scroll, .card")
    return boxes.evaluate_all("(boxes) => boxes.every((box) => box.scrollWidth <= box.clientWidth)")


def test_a_colleague_works_in_the_page_sees_only_their_own_and_is_signed_out(
    tab, server, with_key, provider, folder, tmp_path
):
    (tmp_path / "private").mkdir()
    Session.create(server, tmp_path / "private").say("a private heron")
    holder = with_key(server, "ana", workspaces=[str(folder)], tools=["*"], agents=["pi"])
    sign_in(tab, server, holder.sdk.api_key)
    expect(tab.page.get_by_label("Workspace")).to_have_value(str(folder))
    replies = []
    tab.page.on("response", lambda reply: replies.append(reply))
    expect(tab.page.get_by_label("Agent", exact=True).locator("option")).to_have_count(2)
    sidebar = tab.page.get_by_role("navigation")
    expect(sidebar.get_by_role("link")).to_have_text(["Why this line?", "New session", "Schedules", "Usage"])

    provider.script(write("notes.txt", "a heron\n"), Reply("Written."))
    tab.say("Write of a heron")
    tab.button("Allow").click()
    expect(tab.button("Fork from here")).to_be_visible()
    for control, words in [("Fork from here", "Fork this session"), ("Rewind", "1 file will change")]:
        tab.button(control).click()
        expect(tab.dialog).to_contain_text(words)
        tab.page.keyboard.press("Escape")
    for panel, words in [("History", "Write of a heron"), ("Context", "Write of a heron")]:
        tab.button(panel).click()
        expect(tab.page.get_by_role("complementary")).to_contain_text(words)
    tab.page.get_by_label("Search sessions and messages").fill("heron")
    expect(sidebar.locator(".snippet").first).to_contain_text("heron")
    for place, words in [
        ("why/?path=notes.txt", "Write of a heron"),
        ("usage", "Costliest sessions"),
        *((page, "no such page") for page in ("keys", "budgets", "storage", "import")),
    ]:
        tab.go(server, f"#/{place}")
        expect(tab.page.get_by_role("main")).to_contain_text(words)
    assert [reply.url for reply in replies if reply.status >= 400] == []
    assert "private" not in tab.page.content()

    server.http.delete("/api/keys/ana")
    tab.go(server, "#/usage")
    expect(tab.button("Sign in")).to_be_visible()


def test_a_key_with_no_folder_and_another_model_can_chat_until_it_expires(tab, server, with_key, provider):
    holder = with_key(server, "ana", models=["other"], agents=["pi"])
    sign_in(tab, server, holder.sdk.api_key)
    expect(tab.page.get_by_label("Model", exact=True)).to_have_value("other")
    expect(tab.page.get_by_label("Workspace")).to_have_count(0)
    expect(tab.page.get_by_role("navigation").get_by_role("link")).to_have_text(
        ["New session", "Schedules", "Usage"]
    )
    tab.say("Hello")
    tab.button("Fork from here").click()
    expect(tab.dialog.get_by_role("option")).to_have_text(["Built-in agent"])
    assert provider.requests[0].body["model"] == "other"

    server.http.patch("/api/keys/ana", json={"expires_at": 1})
    tab.page.reload()
    sign_in(tab, server, holder.sdk.api_key)
    expect(tab.page.get_by_role("alert")).to_contain_text("This key expired on 1970-01-01")


def test_the_operator_creates_changes_rotates_and_revokes_a_key_on_a_phone(tab, serve, provider, folder):
    server = serve(models=PRICED)
    provider.respond = lambda request: Reply("ok", input_tokens=600, output_tokens=1)
    tab.page.set_viewport_size(PHONE)
    tab.open(server, "#/keys")
    tab.button("New key").click()
    fill(
        tab,
        Name="ci",
        Dollars_in_all="2",
        Models="scripted\nopenai/*",
        Workspaces="/",
        Expires="2099-01-02T03:04",
    )
    tab.dialog.get_by_label("Codex").check()
    tab.button("Create").click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("one of the server's roots")
    fill(tab, Workspaces=str(folder))
    tab.dialog.get_by_label("Name").press("Enter")
    secret = tab.dialog.get_by_label("Secret", exact=True).input_value()
    server.ask("hi", headers={"Authorization": f"Bearer {secret}"})
    tab.page.keyboard.press("Escape")
    expect(card(tab, "ci").get_by_role("meter")).to_have_attribute("aria-valuetext", "$0.60 of $2.00")
    expect(tab.button("Actions for ci")).to_be_focused()
    assert fits(tab)
    assert secret not in tab.page.content()

    tab.choose("Actions for ci", "Change")
    expect(tab.dialog.get_by_label("Expires")).to_have_value("2099-01-02T03:04")
    server.http.patch("/api/keys/ci", json={"max_runs": 3})
    fill(tab, Dollars_in_all="", Requests_a_minute="60")
    tab.confirm("Save")
    expect(card(tab, "ci")).to_contain_text("60 requests a minute, 3 runs at once")
    [key] = server.get("/api/keys")["data"]
    assert (key["max_usd"], key["models"], key["agents"]) == (None, ["scripted", "openai/*"], ["codex"])
    assert key["expires_at"] == datetime(2099, 1, 2, 3, 4).timestamp()

    tab.choose("Actions for ci", "Rotate")
    tab.dialog.get_by_role("combobox").select_option("In a day")
    tab.button("Rotate").click()
    assert tab.dialog.get_by_label("Secret", exact=True).input_value() not in ("", secret)
    tab.confirm("Done")
    expect(card(tab, "ci")).to_contain_text("The old secret works until")

    tab.choose("Actions for ci", "Revoke")
    tab.confirm("Revoke")
    expect(card(tab, "ci").locator(".badge")).to_have_text("Revoked")
    assert server.post({"Authorization": f"Bearer {secret}"}, input="hi").status_code == 401


def test_the_operator_watches_a_budget_fill_then_raises_and_deletes_it(tab, serve, with_key, provider):
    server = serve(models=PRICED)
    provider.respond = lambda request: Reply("ok", input_tokens=600, output_tokens=1)
    with_key(server, "ci").ask("hi", user="ana")
    tab.page.set_viewport_size(PHONE)
    tab.open(server, "#/budgets")
    tab.button("New budget").click()
    fill(tab, Name="each", End_user="*")
    tab.dialog.get_by_label("Key", exact=True).select_option("ci")
    tab.dialog.get_by_label("Period").select_option("Each month")
    fill(tab, Time_zone="Asia/Tokyo")
    tab.button("Create").click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("Set a limit")
    fill(tab, Dollars="0.7", Tokens="6010")
    tab.confirm("Create")
    dollars, tokens = (card(tab, "each").get_by_role("meter").nth(index) for index in (0, 1))
    expect(dollars).to_have_attribute("aria-valuenow", "85")
    expect(tokens).to_have_attribute("aria-valuetext", "601 of 6,010 tokens")
    expect(card(tab, "each").locator(".badge")).to_have_text("Near its limit")
    assert fits(tab)

    tab.choose("Actions for each", "Change")
    fill(tab, Dollars="6")
    tab.confirm("Save")
    expect(card(tab, "each").locator(".badge")).to_have_count(0)
    budget = server.get("/api/budgets/each")
    expected = {
        "key": "ci",
        "user": "*",
        "period": "month",
        "tz": "Asia/Tokyo",
        "max_usd": "6",
        "warn_at": 0.8,
    }
    assert {name: budget[name] for name in expected} == expected

    tab.choose("Actions for each", "Delete")
    tab.confirm("Delete")
    expect(tab.page.get_by_text("No budgets yet")).to_be_visible()
    expect(tab.button("New budget")).to_be_focused()
