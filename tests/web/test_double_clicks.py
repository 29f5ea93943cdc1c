"""Two clicks, taps or key presses are one action, also when another control has come up between them."""

import pytest
from playwright.sync_api import expect

from tests.support.native import Session, held_back, shell
from tests.web.browsing import Tab

pytestmark = pytest.mark.browser

# The page tells a repeat by the events' own times, so a test states them and the machine's speed plays no part.
GAPS = {"double click": 0.1, "slow double click": 0.6, "double tap": 0.3}


@pytest.fixture
def tab(browser):
    size = {"width": 1280, "height": 800}
    with browser.new_context(viewport=size, reduced_motion="reduce", has_touch=True) as context:
        tab = Tab(context)
        yield tab
    assert tab.faults == []


def twice(tab, how, first, second):
    """Clicks on `first`, and in the same place once `second` is there."""
    expect(first).to_be_enabled()
    first.hover()
    box = first.bounding_box()
    point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    browser, start = tab.context.new_cdp_session(tab.page), tab.page.evaluate("Date.now()") / 1000

    def click(count, at):
        if how == "double tap":
            for kind, points in (("touchStart", [point]), ("touchEnd", [])):
                browser.send(
                    "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": at}
                )
        else:
            for kind in ("mousePressed", "mouseReleased"):
                event = {"type": kind, "button": "left", "clickCount": count, "timestamp": at}
                browser.send("Input.dispatchMouseEvent", event | point)

    click(1, start)
    expect(second).to_be_enabled()
    there = second.bounding_box()
    assert 0 < point["x"] - there["x"] < there["width"] and 0 < point["y"] - there["y"] < there["height"]
    posted = []
    tab.page.on("request", lambda request: request.method == "POST" and posted.append(request.url))
    click(2 if how == "double click" else 1, start + GAPS[how])
    tab.page.evaluate("fetch('health')")  # whatever the click sent has been seen by now
    assert [url for url in posted if "/api/" in url] == []


@pytest.mark.parametrize("how", GAPS)
def test_allow_does_not_approve_the_next_command(tab, server, provider, folder, how):
    provider.script(shell("touch first", "touch later"))
    session = Session.create(server, folder)
    run = session.say("a long message\n" * 40)  # so that each card is at the foot of the view
    tab.show(session)
    later = tab.page.get_by_role("region", name="Approval").filter(has_text="touch later")
    twice(tab, how, tab.button("Allow"), tab.button("Allow", later))
    assert [each["command"] for each in run.now()["pending_approvals"]] == ["touch later"]


def test_send_does_not_stop_the_run(tab, server, provider, folder):
    provider.script(shell("touch a"))
    tab.show(session := Session.create(server, folder))
    tab.box.fill("go")
    twice(tab, "slow double click", tab.button("Send"), tab.button("Stop"))
    expect(tab.button("Allow")).to_be_visible()
    assert [run["status"] for run in session.get("/runs")["data"]] == ["waiting"]


def test_withdraw_takes_one_message(tab, server, provider):
    session = Session.create(server)
    _, gate = held_back(provider, session)
    kept, _ = session.start("kept"), session.start("taken")
    tab.show(session)
    rows = tab.page.get_by_role("list", name="Waiting messages").get_by_role("listitem")
    alone = rows.filter(has_text="kept").and_(tab.page.locator(":only-child"))
    twice(tab, "slow double click", tab.button("Withdraw", rows.last), tab.button("Withdraw", alone))
    assert kept.now()["status"] == "queued"
    gate.set()


def test_a_held_or_repeated_key_does_not_choose_from_the_menu_that_it_opened(tab, server):
    tab.show(Session.create(server))
    tab.page.locator("main [aria-haspopup=menu]").first.focus()
    browser, start = tab.context.new_cdp_session(tab.page), tab.page.evaluate("Date.now()") / 1000

    def press(key, after, **more):
        event = {"key": key, "text": "\r" if key == "Enter" else key, "timestamp": start + after} | more
        event["windowsVirtualKeyCode"] = ord(event["text"])
        for kind in ("keyDown", "keyUp"):
            browser.send("Input.dispatchKeyEvent", event | {"type": kind})

    press("Enter", 0)
    press("Enter", 0.2)
    press(" ", 0.4)
    press("Enter", 2, autoRepeat=True)
    expect(tab.page.get_by_role("menu")).to_be_visible()
    press("Enter", 3)
    expect(tab.page.get_by_role("menu")).to_have_count(0)


def test_a_dialog_opens_once_and_its_checkbox_turns_once(tab, server, folder):
    session = Session.create(server, folder)
    session.say("hello")
    tab.show(session)
    tab.button("Fork from here").dblclick()
    expect(tab.dialog).to_have_count(1)
    checkbox = tab.dialog.get_by_label("In a worktree of its own")
    checkbox.dblclick()
    expect(checkbox).to_be_checked()
    tab.dialog.get_by_text("In a worktree of its own").dblclick()
    expect(checkbox).not_to_be_checked()
