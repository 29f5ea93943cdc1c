"""Plan mode, and a person's own command."""

import pytest
from playwright.sync_api import expect

from tests.scripted import Reply
from tests.support.native import write

pytestmark = pytest.mark.browser


def test_a_plan_changes_nothing_until_it_is_accepted(tab, session, provider, folder):
    session.do("/commands", command="echo $((6 * 7))", wait=True)
    tab.show(session)
    expect(tab.thread.get_by_text("42", exact=True)).to_be_visible()

    provider.script(
        Reply("No idea."), write("early", ""), Reply("Write late."), write("late", ""), Reply("Done.")
    )
    tab.button("Plan").click()
    tab.say("go")
    expect(tab.button("Accept the plan")).to_be_visible()
    tab.page.reload()
    tab.button("Edit and resend").nth(1).click()
    tab.confirm("Rewind and send")
    expect(tab.answers).to_have_text(["Write late."])
    expect(tab.button("Plan")).to_have_attribute("aria-pressed", "true")
    assert list(folder.iterdir()) == []

    tab.button("Accept the plan").click()
    expect(tab.answers).to_have_text(["Write late.", "Done."])
    expect(tab.button("Plan")).to_have_attribute("aria-pressed", "false")
    expect(tab.button("Accept the plan")).to_have_count(0)
    assert [path.name for path in folder.iterdir()] == ["late"]


def test_a_command_is_sent_and_resent_to_the_shell_and_words_stay_words(tab, session, provider, folder):
    session.say("!touch words")
    tab.show(session)
    tab.box.fill("!touch first")
    expect(tab.page.get_by_text("This runs in the shell")).to_be_visible()
    tab.say("!touch first")
    expect(tab.thread.get_by_text("1 file changed")).to_be_visible()

    tab.button("Edit and resend").nth(1).click()
    tab.dialog.get_by_role("textbox").fill("!touch second")
    tab.confirm("Rewind and send")
    expect(tab.prompts).to_have_text(["!touch words", "!touch second"])
    expect(tab.thread.get_by_text("1 file changed")).to_be_visible()
    assert ([path.name for path in folder.iterdir()], len(provider.requests)) == (["second"], 1)

    tab.button("Edit and resend").first.click()
    tab.confirm("Rewind and send")
    assert "!touch words" in provider.wait_for_requests(2).text
    assert list(folder.iterdir()) == []
