"""The list of sessions, and the pages of usage and storage."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.scripted import Call, Reply
from tests.support.helpers import WEATHER
from tests.support.native import Session

pytestmark = pytest.mark.browser


def test_paging_search_rename_pin_archive_export_and_delete(tab, server):
    for number in range(41):
        Session.create(server, title=f"Session {number}")
    session = Session.create(server)
    session.say("Boil the kettle")
    tab.show(session)
    expect(tab.rows).to_have_count(40)
    tab.button("Show more").click()
    expect(tab.rows).to_have_count(42)
    tab.choose("Actions for Session 3", "Pin")
    expect(tab.rows.first).to_have_text("Session 3")
    tab.choose("Actions for Session 4", "Archive")
    expect(tab.rows).to_have_count(41)

    tab.choose("Session actions", "Rename")
    tab.page.keyboard.type("Tea\n")
    expect(tab.page).to_have_title("Tea · Respool")
    tab.page.get_by_role("button", name="Settings:").click()
    tab.dialog.get_by_label("Model").fill("another")
    tab.confirm("Save")
    expect(tab.button("Settings: another")).to_be_visible()
    with tab.page.expect_download() as saved:
        tab.choose("Session actions", "Export as Markdown")
    assert "Boil the kettle" in Path(saved.value.path()).read_text()
    assert saved.value.suggested_filename == f"{session.id}.md"

    tab.page.get_by_role("searchbox").fill("session 4")
    expect(tab.rows).to_have_text(["Session 40", "Session 4"])
    tab.page.get_by_label("Which sessions to list").select_option("Archived")
    expect(tab.rows).to_have_text(["Session 4"])

    tab.choose("Session actions", "Delete")
    tab.confirm("Delete")
    expect(tab.page).to_have_title("New session · Respool")
    tab.go(server, f"#/sessions/{session.id}")
    expect(tab.page.get_by_text("This session is not here")).to_be_visible()


def test_chains_of_responses_and_imported_sessions_are_there_and_can_go_on(
    tab, server, provider, cli, tmp_path
):
    provider.script(Reply(calls=[Call("weather", {"city": "Oslo"})]), Reply("Snow"))
    first = server.ask("The weather?", tools=[WEATHER])
    tab.open(server)
    tab.page.get_by_role("link", name="Responses API").click()
    expect(tab.thread).to_contain_text("No result yet")
    server.ask(first.outputs("minus three"), first, tools=[WEATHER])
    expect(tab.answers).to_have_text(["Snow"])
    tab.thread.get_by_text("Oslo").click()
    expect(tab.thread).to_contain_text("minus three")
    tab.say("And tomorrow?")
    expect(tab.answers).to_have_text(["Snow", "ok"])

    lines = [
        '{"type":"session","version":3,"id":"s1","timestamp":"2026-01-01T00:00:00Z","cwd":"/project"}',
        '{"type":"message","id":"a","parentId":null,"timestamp":"2026-01-01T00:00:01Z",'
        '"message":{"role":"user","content":"From elsewhere"}}',
    ]
    (tmp_path / "pi.jsonl").write_text("\n".join(lines) + "\n")
    cli("import", tmp_path / "pi.jsonl")
    tab.page.reload()
    tab.page.get_by_role("link", name="Imported from Pi").click()
    expect(tab.prompts).to_have_text(["From elsewhere"])
    tab.button("Rewind").click()
    expect(tab.dialog).to_contain_text("No files were recorded")


def test_a_workspace_that_is_refused_keeps_the_message(tab, server):
    tab.open(server)
    tab.page.get_by_label("Workspace").fill("/")
    tab.box.fill("hello")
    tab.box.press("Enter")
    expect(tab.page.get_by_role("alert")).to_contain_text("workspace")
    tab.page.get_by_label("Workspace").fill("")
    tab.box.press("Enter")
    expect(tab.prompts).to_have_text(["hello"])


def test_usage_and_storage(tab, serve, provider):
    server = serve(retention={"max_sessions": 1, "max_disk_bytes": "1GB"})
    tab.open(server, "#/usage")
    expect(tab.page.get_by_text("No model calls in this period")).to_be_visible()
    for title, model in [("Dear", "gpt-4o"), ("Cheap", "gpt-4o-mini")]:
        provider.script(Reply("ok", input_tokens=40_000, cached=10_000, output_tokens=1000))
        Session.create(server, title=title, model=model).say("hello")
    tab.page.get_by_label("7 days").check()
    cost = f"${float(server.usage()['cost_usd']):.2f}"
    expect(tab.page.locator("dt + dd")).to_have_text([cost, "82K", "25%", "2"])
    expect(tab.page.locator(".column")).to_have_count(7)
    expect(tab.page.locator(".column i")).to_have_count(2)
    expect(tab.page.get_by_role("table").get_by_role("link")).to_have_text(["Dear", "Cheap"])
    with tab.page.expect_download() as saved:
        tab.page.get_by_role("link", name="CSV").click()
    assert "gpt-4o-mini" in Path(saved.value.path()).read_text()

    tab.page.get_by_role("link", name="Storage").click()
    expect(tab.page.get_by_text("of the budget")).to_be_visible()
    tab.button("Preview a clean-up").click()
    expect(tab.dialog).to_contain_text("would go from")
    tab.dialog.get_by_label("Also what is over a limit").check()
    expect(tab.dialog.get_by_role("row").filter(has_text="Too many sessions")).to_contain_text("Dear")
    assert len(server.get("/api/sessions")["data"]) == 2
    tab.confirm("Clean up")
    expect(tab.rows).to_have_text(["Cheap"])
