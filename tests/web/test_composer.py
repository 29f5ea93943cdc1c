"""Writing, attaching and queueing messages in the page."""

import base64
import threading

import pytest
from playwright.sync_api import expect

from tests.runs.test_queue import PDF, said
from tests.scripted import Failure, Reply
from tests.support.helpers import eventually, png
from tests.support.native import Session, held_back

pytestmark = pytest.mark.browser

HAND_OVER = """(box, [kind, name]) => {
    const data = new DataTransfer();
    data.items.add(new File([`from a ${kind}`], name));
    const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
    box.dispatchEvent(kind === "drop" ? new DragEvent(kind, options) : new ClipboardEvent(kind, options));
}"""


@pytest.fixture
def session(server):
    return Session.create(server)


def waiting(tab):
    return tab.page.get_by_role("list", name="Waiting messages").get_by_role("listitem")


def attach(tab, files):
    chosen = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    tab.page.locator("[type=file]").set_input_files(chosen)


def lose_the_next_answer(tab, pattern):
    def lose(route):
        if route.request.method != "POST":
            return route.continue_()
        route.fetch()
        route.abort()
        return tab.page.unroute(pattern)

    tab.page.route(pattern, lose)


def test_held_messages_wait_until_the_person_sends_them(tab, session, provider):
    held_back(provider, session)
    tab.show(session)
    tab.say("delete it")
    tab.say("then this")
    tab.button("Stop").click()
    expect(tab.page.get_by_text("Paused, because a run was stopped")).to_be_visible()
    tab.button("Continue").click()
    expect(tab.answers).to_have_count(1)
    tab.say("correction")
    expect(tab.answers).to_have_count(2)
    tab.button("Send now").last.click()
    expect(tab.prompts).to_have_text(["first", "correction", "then this"])
    expect(waiting(tab)).to_have_text(["On holddelete itSend now"])
    expect(tab.page.get_by_role("navigation").locator(".status")).to_have_text("On hold")


def test_a_failure_pauses_the_queue(tab, session, provider):
    _, gate = held_back(provider, session, Reply("half", error_after=(1, Failure(400, "out of tea"))))
    tab.show(session)
    tab.say("next")
    gate.set()
    expect(tab.page.get_by_text("Paused, because a run failed")).to_be_visible()
    tab.button("Try again").click()
    expect(tab.answers.last).to_have_text("ok")
    expect(waiting(tab)).to_have_text(["On holdnextSend now"])


def test_attachments_outlast_a_reload_and_an_edit_and_reach_the_model(tab, session, provider):
    tab.show(session)
    good = {"notes.odd": "naïve café".encode("utf-16"), "paper": PDF, "shot": png(7, 5)}
    attach(tab, good | {"tool.exe": b"MZ\x90\0\0", "big.log": b"x" * 1_200_000})
    expect(tab.toast).to_contain_text("tool.exe is not text")
    expect(tab.toast).to_contain_text("big.log is too large")
    tab.box.evaluate(HAND_OVER, ["drop", "Makefile"])
    tab.box.evaluate(HAND_OVER, ["paste", "pasted.ts"])
    chips = tab.page.locator(".attached-file")
    expect(chips).to_have_count(4)
    tab.box.fill("look")
    tab.page.reload()
    expect(chips).to_have_text(["notes.odd", "paper", "Makefile", "pasted.ts"])
    expect(tab.page.get_by_alt_text("Image 1")).to_have_js_property("naturalWidth", 7)
    tab.box.press("Enter")
    expect(tab.answers).to_have_count(1)
    expect(tab.prompts.locator(".words")).to_have_text("look")
    tab.prompts.get_by_text("notes.odd").click()
    expect(tab.prompts).to_contain_text("naïve café")

    tab.button("Edit and resend").click()
    editor = tab.page.get_by_label("Edited message")
    expect(editor).to_have_value("look")
    editor.fill("look again")
    tab.page.keyboard.press("Escape")
    tab.button("Keep editing").click()
    tab.confirm("Rewind and send")
    expect(tab.prompts.locator(".words")).to_have_text("look again")
    provider.wait_for_requests(2)
    for request in provider.requests:
        wanted = ["naïve café", "from a drop", "from a paste", base64.b64encode(PDF).decode(), "image/png"]
        assert [str(request.body).count(each) for each in wanted] == [1] * 5
    tab.page.reload()
    expect(tab.answers).to_have_count(1)
    expect(chips).to_have_count(0)


def test_signing_out_leaves_no_draft_in_the_browser(tab, session):
    def is_kept():
        return "secret" in str(tab.context.storage_state(indexed_db=True)["origins"])

    tab.show(session)
    tab.box.fill("private")
    attach(tab, {"secret.txt": b"secret"})
    eventually(is_kept)
    tab.sign_out()
    expect(tab.page.get_by_label("Token")).to_be_visible()
    assert not is_kept()
    assert "private" not in tab.page.evaluate("Object.values(sessionStorage)")


def test_a_queued_message_is_edited_or_returns_to_the_box(tab, session, provider):
    _, gate = held_back(provider, session)
    tab.show(session)
    tab.say("one")
    attach(tab, {"notes.txt": b"teapots", "shot.png": png(7, 5)})
    tab.say("two")
    tab.box.fill("half typed")
    expect(waiting(tab)).to_have_count(2)
    editor = tab.page.get_by_label("Edited message")
    tab.button("Edit").last.click()
    editor.fill("unwanted")
    for _ in range(3):
        tab.page.keyboard.press("Escape")
    tab.button("Discard").click()
    expect(tab.dialog).to_have_count(0)
    tab.button("Edit").last.click()
    editor.fill("second")
    tab.confirm("Save")
    expect(waiting(tab)).to_have_text(["Queuedone", "QueuedsecondWith notes.txt, 1 image"])
    tab.button("Withdraw").last.click()
    expect(tab.box).to_have_value("half typed\n\nsecond")
    expect(tab.page.get_by_alt_text("Image 1")).to_be_visible()

    tab.button("Edit").first.click()
    editor.fill("too late")
    gate.set()
    expect(waiting(tab)).to_have_count(0)
    tab.confirm("Save")
    expect(tab.toast).to_contain_text("already started")
    tab.box.press("Enter")
    expect(tab.answers).to_have_count(3)
    assert said(session) == ["first", "one", "half typed\n\nsecond\n\ntoo late\nThe file notes.txt:\nteapots"]


@pytest.mark.parametrize("lost", ["**/api/sessions", "**/runs"])
def test_a_session_starts_once_when_an_answer_is_lost(tab, server, lost):
    tab.open(server)
    lose_the_next_answer(tab, lost)
    tab.box.fill("hello")
    tab.box.press("Enter")
    expect(tab.toast).to_be_visible()
    tab.page.reload()
    tab.box.press("Enter")
    expect(tab.answers).to_have_count(1)
    (made,) = server.get("/api/sessions")["data"]
    assert len(Session(server, made).get("/runs")["data"]) == 1


def test_the_view_follows_the_answer_to_a_message_of_several_lines(tab, session, provider):
    gate = threading.Event()
    provider.script(Reply("line\n\n" * 60), Reply("more\n\n" * 60 + "the end", gate=gate))
    session.say("first")
    tab.show(session)
    expect(tab.answers).to_have_count(1)
    for line in range(6):
        tab.box.press_sequentially(f"{line}")
        tab.box.press("Shift+Enter")
    expect(tab.button("Go to the latest message")).to_be_hidden()
    tab.box.press("Enter")
    expect(tab.prompts).to_have_count(2)
    gate.set()
    expect(tab.thread.get_by_text("the end")).to_be_in_viewport()

    tab.thread.hover()
    tab.page.mouse.wheel(0, -500)
    expect(tab.button("Go to the latest message")).to_be_visible()
