"""How the page words errors, times and links, and what a phone shows of long names."""

import pytest
from playwright.sync_api import expect

from tests.scripted import Failure, Reply
from tests.support.native import Session, held_back, write
from tests.transcripts.support import chat, save

pytestmark = pytest.mark.browser

GATEWAY = "<!DOCTYPE html><html><head><title>502 Bad Gateway</title></head><body><h1>Oops</h1></body></html>"
PROVIDER = "Failed. The provider of scripted failed: "

# Each element whose text is cut off at its end or lies outside the screen, unless it scrolls or is a title.
CLIPPED = """() => [...document.querySelectorAll("main *, dialog *")].filter((each) => {
    const box = each.getBoundingClientRect();
    const hasText = [...each.childNodes].some((node) => node instanceof Text && node.data.trim());
    if (!hasText || !each.checkVisibility() || each.closest("pre, textarea, h1, .collapsing")) return false;
    const style = getComputedStyle(each);
    const isCut = style.overflowX === "hidden" && each.scrollWidth > each.clientWidth && style.direction === "ltr";
    return isCut || box.width < 1 || box.left < 0 || box.right > innerWidth;
}).map((each) => each.textContent)"""


def test_a_providers_page_or_json_is_put_into_words(tab, session, provider):
    tab.show(session)
    passed_on = 'API Error: 400 {"type":"error","error":{"message":"No \\"such\\" tool"}}'
    for failure, words in [
        (Failure(502, body=GATEWAY), "502 Bad Gateway. It may work again in a moment."),
        (Failure(400, f"Upstream said: {GATEWAY}"), "Upstream said: 502 Bad Gateway"),
        (Failure(400, passed_on), 'API Error: 400 No "such" tool'),
        (Failure(422, body={"reason": {"text": "Not today"}}), "reason: text: Not today"),
        (
            Failure(429, "Slow down"),
            "Slow down. The provider is limiting requests. Wait a moment, and try again.",
        ),
    ]:
        provider.script(failure)
        session.say("hello")
        expect(tab.thread.locator(".ending .notice-text").last).to_have_text(PROVIDER + words)
    provider.script(Failure(502, body=GATEWAY))
    assert session.say("hello")["error"]["message"].endswith("failed: 502 Bad Gateway")


def test_refusals_name_no_fields(tab, serve, provider):
    server = serve(max_body_bytes=20_000, max_runs=1)
    tab.open(server)
    alert = tab.page.get_by_role("alert")
    tab.page.get_by_label("Workspace").evaluate("field => field.value = 'w'.repeat(5000)")
    tab.box.fill("hello")
    tab.box.press("Enter")
    expect(alert).to_have_text("Shorten the workspace to at most 4,096 characters.")

    session = Session.create(server)
    tab.show(session)
    _, gate = held_back(provider, Session.create(server))
    for text, words in [
        ("long " * 5000, "That is more than the server takes at once. Send less."),
        ("hello", "The server has as many runs as it may. Try again soon."),
    ]:
        tab.box.fill(text)
        tab.box.press("Enter")
        expect(alert).to_have_text(words)
    gate.set()

    tab.choose("Session actions", "Rename")
    busy = {
        "code": "session_busy",
        "message": "The session has a run in progress. Stop it first, or set `stop`.",
    }
    conflict = {
        "code": "rewind_conflict",
        "message": "Someone else changed a.py. Set `on_conflict` to `skip`.",
    }
    for reply, words in [
        ({"status": 502, "body": GATEWAY}, "The server is not answering. It may be restarting"),
        ({"status": 429, "json": {"error": "slow_down"}}, "There are too many requests at the moment."),
        ({"status": 409, "json": {"error": busy}}, "Stop it first."),
        ({"status": 409, "json": {"error": conflict}}, "Someone else changed a.py. Choose whether to leave"),
    ]:
        tab.page.route(f"**{session.path}", lambda route, _, reply=reply: route.fulfill(**reply))
        tab.dialog.get_by_label("Title").fill("New")
        tab.button("Rename", tab.dialog).click()
        expect(tab.dialog.get_by_role("alert")).to_contain_text(words)


def test_lengths_of_time_old_dates_and_links(tab, serve, provider, cli, tmp_path):
    server = serve(retention={"max_age": "12h"})
    cli("import", save(tmp_path / "old.jsonl", chat("old")))
    links = ["https://a.example/Spool_(thread)", "https://b.example/x", "https://c.example/f(g(x))/y?a[]=1"]
    provider.script(Reply("See {}, (or {}). Also ({}).".format(*links)))
    session = Session.create(server)
    session.say("hello")
    tab.show(session)
    expect(tab.answers.get_by_role("link")).to_have_text(links)
    expect(tab.page.get_by_role("link", name="old asks 0")).to_contain_text("2025")
    tab.page.get_by_role("link", name="Storage").click()
    expect(tab.page.get_by_text("Other limits: 12 hours of age")).to_be_visible()


def test_a_phone_shows_the_end_of_a_path_and_clips_nothing(tab, server, provider, tmp_path):
    (folder := tmp_path / ("a_long_name_" * 6)).mkdir()
    session = Session.create(server, folder, approval="auto", title="A long title " * 9)
    provider.script(write(f"{'some_folder/' * 8}the_end.py", "x = 1\n"))
    session.say("hello")
    tab.page.set_viewport_size({"width": 320, "height": 700})
    tab.show(session)
    tab.thread.get_by_text("1 file changed").click()
    expect(tab.thread.locator(".file .path")).to_contain_text("the_end.py")
    assert tab.page.evaluate(CLIPPED) == []
    for place, last in [
        ("usage", "Costliest sessions"),
        ("storage", "Other files"),
        ("import", "Choose files"),
    ]:
        tab.go(server, f"#/{place}")
        expect(tab.page.get_by_text(last)).to_be_visible()
        assert tab.page.evaluate(CLIPPED) == []
