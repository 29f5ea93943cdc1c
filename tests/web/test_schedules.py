"""The page of schedules, and a session's timed reset."""

import pytest
from playwright.sync_api import expect

from tests.scripted import Reply
from tests.support.helpers import eventually
from tests.support.native import Session
from tests.web.browsing import Tab
from tests.web.test_access import PHONE, card, fill, fits, sign_in

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)> **now**"
# The timer has nothing to fire during a test.
FAR = "2090-01-31T09:00"


@pytest.fixture
def tab(browser):
    settings = {"timezone_id": "Asia/Tokyo", "locale": "en-GB", "reduced_motion": "reduce"}
    with browser.new_context(viewport={"width": 1280, "height": 800}, **settings) as context:
        tab = Tab(context)
        yield tab
    assert tab.faults == []


def schedules(server):
    return server.get("/api/schedules")["data"]


def choose(tab, label):
    tab.dialog.get_by_text(label, exact=True).click()


def test_a_schedule_is_made_once_changed_in_part_paused_and_deleted(tab, server, folder):
    tab.open(server, "#/schedules")
    expect(tab.page.get_by_text("No schedules yet")).to_be_visible()
    tab.button("New schedule").click()
    expect(tab.dialog.get_by_label("Time zone")).to_have_value("Asia/Tokyo")
    fill(tab, Name=MARKUP, Message=MARKUP, Cron="0 25 * * *", Workspace=str(folder))
    tab.dialog.get_by_label("Approvals").select_option("auto")
    for group in ("Limits of each run", "Check first", "Send the result"):
        choose(tab, group)
    tab.dialog.get_by_label("Chat app").select_option("telegram")
    fill(tab, Steps="7", Command="test -e todo", Chat_id="42")
    tab.button("Create").click()
    expect(tab.dialog.get_by_role("alert")).to_contain_text("The cron expression has a")

    fill(tab, Cron="0 9 29 2 *")
    tab.button("Create").dblclick()
    menu = f"Actions for {MARKUP}"
    expect(tab.button(menu)).to_be_focused()
    [made] = schedules(server)
    wanted = {"input": MARKUP, "cron": "0 9 29 2 *", "tz": "Asia/Tokyo", "limits": {"steps": 7}}
    assert made.items() >= (wanted | {"check": "test -e todo"}).items()
    assert made["session"].items() >= {"workspace": str(folder), "approval": "auto"}.items()
    assert made["deliver"].items() >= {"bridge": "telegram", "kind": "direct", "chat": "42"}.items()
    for words in (made["when"], "Next29 Feb", f"Message{MARKUP}", "Telegram, 42"):
        expect(card(tab, MARKUP)).to_contain_text(words)

    path = f"/api/schedules/{made['id']}"
    tab.choose(menu, "Change")
    choose(tab, "Once")
    fill(tab, Date_and_time=FAR)
    theirs = server.http.patch(
        path, json={"input": "Theirs", "session": made["session"] | {"user": "bo"}}
    ).json()
    tab.confirm("Save")
    saved = server.get(path)
    assert (saved["cron"], saved["at"]) == (None, f"{FAR}:00+09:00")
    assert all(saved[name] == theirs[name] for name in ("input", "session", "limits", "check", "deliver"))

    expect(card(tab, MARKUP)).to_contain_text("31 Jan 2090, 09:00")
    tab.choose(menu, "Change")
    fill(tab, Time_zone="UTC", Instructions="Be brief.", Steps="")
    tab.confirm("Save")
    saved = server.get(path)
    assert (saved["at"], saved["limits"], saved["session"]["user"]) == (f"{FAR}:00+00:00", None, "bo")

    expect(card(tab, MARKUP)).to_contain_text("31 Jan 2090, 18:00")
    tab.choose(menu, "Pause")
    expect(card(tab, MARKUP).locator(".badge")).to_have_text("Paused")
    tab.choose(menu, "Resume")
    expect(card(tab, MARKUP)).to_contain_text("31 Jan 2090, 18:00")
    tab.choose(menu, "Delete")
    tab.confirm("Delete")
    expect(tab.button("New schedule")).to_be_focused()
    assert schedules(server) == []


def test_a_key_on_a_phone_runs_its_schedule_and_follows_a_firing(tab, server, with_key, provider):
    server.do("/api/schedules", input="Of the operator", at=FAR)
    holder = with_key(server, "ana")
    session = Session.create(holder, title="Notes " + "long" * 40)
    tab.page.set_viewport_size(PHONE)
    sign_in(tab, server, holder.sdk.api_key)
    expect(tab.box).to_be_visible()
    tab.go(server, "#/schedules")
    tab.button("New schedule").click()
    choose(tab, "An existing session")
    tab.dialog.get_by_label("Send it to").select_option(session.id)
    fill(tab, Message="Sum up\n" + "word" * 200, Cron="0 9 29 2 *")
    expect(tab.dialog.get_by_label("Chat app")).to_have_count(0)
    assert tab.dialog.locator(".dialog-body").evaluate("(box) => box.scrollWidth <= box.clientWidth")
    tab.dialog.get_by_label("Cron").press("Enter")
    expect(tab.page.locator(".card h2")).to_have_text(["Sum up"])
    assert fits(tab)

    provider.script(Reply("All is well."))
    tab.choose("Actions for Sum up", "Run now")
    expect(card(tab, "Sum up")).to_contain_text("on request")
    eventually(lambda: schedules(holder)[0]["last_firing"]["outcome"] == "completed")
    tab.choose("Actions for Sum up", "Firings")
    expect(tab.dialog.locator(".badge")).to_have_text(["Completed"])
    tab.dialog.get_by_role("link", name="Open the session").click()
    expect(tab.answers).to_have_text(["All is well."])


def test_a_card_says_why_it_is_paused_and_long_lists_are_whole(tab, server):
    session = Session.create(server)
    made = server.do("/api/schedules", input="Hello", at=FAR, session_id=session.id)
    for _ in range(2):
        server.do(f"/api/schedules/{made['id']}/run")
    server.http.delete(session.path)
    server.do("/api/schedules", name="Newest", input="Hello", at=FAR)
    for path in ("**/api/schedules", "**/firings"):  # their first pages hold one item
        tab.page.route(path, lambda route: route.continue_(url=f"{route.request.url}?limit=1"))
    tab.open(server, "#/schedules")
    expect(tab.page.locator(".card h2")).to_have_text(["Newest", "Unnamed schedule"])
    expect(card(tab, "Unnamed schedule").locator(".named-head .badge")).to_have_text("Paused")
    expect(card(tab, "Unnamed schedule").locator(".notice")).to_contain_text("Its session was deleted")
    tab.choose("Actions for Unnamed schedule", "Firings")
    expect(tab.dialog.get_by_role("listitem")).to_have_count(1)
    tab.button("Show older").click()
    expect(tab.dialog.get_by_role("listitem")).to_have_count(2)
    expect(tab.button("Show older")).to_be_hidden()


def test_the_list_keeps_up_with_what_happens_elsewhere_and_keeps_the_focus(tab, server):
    made = server.do("/api/schedules", name="Alarm", input="Hello", at=FAR)
    tab.open(server, "#/schedules")
    menu = card(tab, "Alarm").get_by_role("button", name="Actions for Alarm")
    menu.focus()
    server.do(f"/api/schedules/{made['id']}/run")
    tab.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # as after each five seconds
    expect(card(tab, "Alarm")).to_contain_text("on request")
    expect(menu).to_be_focused()


def test_a_timed_reset_is_set_in_the_settings_and_an_open_session_points_to_the_fresh_one(tab, server):
    session = Session.create(server, key="support")
    tab.show(session)
    tab.button("Settings: scripted").click()
    fill(tab, Start_afresh_daily_at="04:00", Start_afresh_after_idle_minutes="90")
    tab.confirm("Save")
    assert session.get()["reset"] == {"daily_at": "04:00", "tz": "Asia/Tokyo", "idle_minutes": 90}
    fresh = session.do("/reset")
    expect(tab.page.get_by_text("This session was reset")).to_be_visible()
    expect(tab.page.get_by_role("link", name="Open it")).to_have_attribute(
        "href", f"#/sessions/{fresh['id']}"
    )
