"""Searching, importing, and usage by agent, in the page."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.support.native import Session
from tests.transcripts.keeping import jsonl
from tests.transcripts.support import chat, save

pytestmark = pytest.mark.browser


def test_titles_match_as_messages_do_and_hits_follow_their_sessions(tab, server):
    for title in ("Überprüfung im Café 🚀", "Café closed"):
        made = Session.create(server, title=title)
    server.http.patch(made.path, json={"archived": True})
    session = Session.create(server, title="Kitchen")
    session.say(f"{'😀 words ' * 30}<b>Crème</b> and then brûlée")
    tab.show(session)
    for words, titles in {
        "überprüfung": ["Überprüfung im Café 🚀"],
        "cafe": ["Café closed", "Überprüfung im Café 🚀"],
        '🚀 "im cafe"': ["Überprüfung im Café 🚀"],
        "closed cafe": ["Café closed"],
        "😀": ["Kitchen"],
    }.items():
        tab.page.get_by_role("searchbox").fill(words)
        expect(tab.rows).to_have_text(titles)

    for words, marks in {"🚀 uberprufung": ["Überprüfung", "🚀"], "itche": ["itche"]}.items():
        tab.page.get_by_role("searchbox").fill(words)
        expect(tab.rows.locator("mark")).to_have_text(marks)

    tab.page.get_by_role("searchbox").fill("brulee creme")
    expect(tab.page.locator(".snippet mark")).to_have_text(["Crème", "brûlée"])
    expect(tab.page.locator(".snippet")).to_contain_text("<b>Crème</b>")
    tab.choose("Session actions", "Rename")
    tab.page.keyboard.type("Pantry\n")
    expect(tab.rows).to_have_text(["Pantry"])
    tab.choose("Session actions", "Delete")
    tab.confirm("Delete")
    expect(tab.page.get_by_text("No message has all of these words.")).to_be_visible()


def test_a_folder_is_imported_and_what_was_deleted_stays_deleted(tab, serve, tmp_path):
    def card(title):
        return tab.page.locator(".card", has=tab.page.get_by_role("heading", name=title))

    server = serve(max_body_bytes=20_000)
    save(tmp_path / "logs/deep/long.jsonl", []).write_text(jsonl(chat("long", 3)) + "\n" * 30_000)
    (tmp_path / "logs/torn.jsonl").write_text(jsonl(chat("torn")) + '{"type": "mess')
    (tmp_path / "logs/<b>notes.txt").write_text("")
    tab.open(server)
    tab.page.get_by_role("link", name="Import").click()
    with tab.page.expect_file_chooser() as chooser:
        tab.button("Choose a folder").click()
    chooser.value.set_files(tmp_path / "logs")
    tab.button("Import").click()
    expect(tab.page.get_by_text("Read 2 files: 2 new sessions.")).to_be_visible()
    expect(card("Damaged")).to_contain_text("logs/torn.jsonl, line 4")
    expect(card("Skipped").get_by_role("listitem")).to_have_text("logs/<b>notes.txtit is of no known format")
    total = server.usage()

    tab.choose("Actions for torn asks 0", "Delete")
    tab.confirm("Delete")
    tab.button("Import").click()
    expect(card("Left out, because you deleted them").get_by_role("listitem")).to_have_text(["torn asks 0"])
    expect(tab.rows).to_have_text(["long asks 0"])
    tab.page.get_by_label("Bring back sessions").check()
    tab.button("Import").click()
    expect(card("Imported").get_by_role("link")).to_have_text(["torn asks 0"])
    assert server.usage() == total


def test_a_dropped_file_is_imported_and_usage_is_told_by_agent(tab, server):
    Session.create(server).say("hello")
    rows = chat("dropped")
    for row in rows:
        row["timestamp"] = datetime.now(UTC).isoformat()
    tab.open(server, "#/import")
    dropped = tab.page.evaluate_handle(
        "text => { const data = new DataTransfer(); data.items.add(new File([text], 'a.jsonl')); return data }",
        jsonl(rows),
    )
    tab.page.locator(".drop-zone").dispatch_event("drop", {"dataTransfer": dropped})
    tab.button("Import").click()
    expect(tab.rows).to_contain_text(["dropped asks 0"])
    tab.page.get_by_role("link", name="Usage").click()
    agents = tab.page.locator(".card", has_text="By agent").locator("td:first-child")
    expect(agents).to_have_text(["Pi", "Built-in agent"])


def test_a_dropped_folder_is_imported_after_a_first_try_was_stopped(tab, server, tmp_path):
    for name in ("top", "deep/down"):
        save(tmp_path / f"logs/{name}.jsonl", chat(name))
    tab.open(server, "#/import")
    zone = tab.page.locator(".drop-zone").bounding_box()
    data = {"items": [], "files": [str(tmp_path / "logs")], "dragOperationsMask": 1}
    browser = tab.context.new_cdp_session(tab.page)
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": zone["x"] + 20, "y": zone["y"] + 20, "data": data}
        browser.send("Input.dispatchDragEvent", event)
    expect(tab.page.get_by_text("Chosen: 2 files")).to_be_visible()

    release = tab.hold("**/uploads/*/files")
    with tab.page.expect_request("**/uploads/*/files"):
        tab.button("Import").click()
    tab.button("Stop").click()
    release()
    expect(tab.page.get_by_text("Stopped.")).to_be_visible()
    assert server.get("/api/sessions")["data"] == []

    tab.button("Import").click()
    expect(tab.page.get_by_text("Read 2 files: 2 new sessions.")).to_be_visible()
