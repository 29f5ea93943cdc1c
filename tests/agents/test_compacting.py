"""What the page and the terminal offer for an external agent's compaction, and what they say of it."""

import pytest
from playwright.sync_api import expect

from tests.agents.setups import real
from tests.scripted import Reply
from tests.support.commands import Commands
from tests.web.browsing import Tab, chromium


@pytest.mark.browser
@pytest.mark.parametrize("agent", [real("codex"), real("pi")])
def test_a_compaction_that_worked_is_reported_so_however_short_the_history(bench_for, agent, tmp_path):
    bench = bench_for(agent)
    session = bench.session
    cli = Commands(tmp_path / "data")
    takes_focus = agent == "pi"
    bench.provider.respond = lambda request: Reply("a summary that is longer than the turns " * 20)
    for number in range(2):
        session.say(f"question-{number}")
    forecast = session.do("/compact", dry_run=True, focus="the schema")
    assert ("focus_not_supported" not in [each["code"] for each in forecast["warnings"]]) == takes_focus
    assert "no forecast" in cli("compact", session.id, "--dry-run").out

    with chromium() as browser:
        tab = Tab(browser.new_context())
        tab.show(session)
        expect(tab.button("Copy message")).to_have_count(2)
        expect(tab.button("Pin message")).to_have_count(0)
        tab.choose("Session actions", "Compact")
        expect(tab.dialog).to_be_visible()
        expect(tab.dialog.get_by_role("textbox")).to_have_count(int(takes_focus))
        tab.confirm("Compact")
        expect(tab.toast).to_contain_text("Compacted")
    assert len(session.entries("compaction")) == 1

    session.say("question-2")
    assert cli("compact", session.id).out.startswith("Compacted")
    assert len(session.entries("compaction")) == 2
