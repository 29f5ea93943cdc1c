"""A run that waits or ends while nobody looks."""

import pytest
from playwright.sync_api import expect

from tests.scripted import Reply
from tests.support.helpers import eventually
from tests.support.native import Session, held_back, shell
from tests.web.browsing import Tab

pytestmark = pytest.mark.browser

# Playwright gives every tab the focus, and has no way to see a notification.
WATCHING = """
window.isAway = false;
document.hasFocus = () => !isAway;
window.shown = [];
window.asked = 0;
window.Notification = class extends Notification {
  constructor(...given) { super(...given); shown.push(this); }
  close() { this.isClosed = true; super.close(); }
  static get permission() { return "granted"; }
  static async requestPermission() { asked++; return "granted"; }
};
"""


def shown(*tabs):
    script = "shown.map((each) => [each.title, each.body, Boolean(each.isClosed)])"
    return [each for tab in tabs for each in tab.page.evaluate(script)]


def test_one_tab_notifies_and_all_are_marked_until_someone_looks(tab, server, provider, folder):
    tab.context.add_init_script(WATCHING)
    watched, other = (Session.create(server, folder, title=title) for title in ("Watched", "Other"))
    run, gate = held_back(provider, watched)
    second, asked_for = Tab(tab.context), []
    tab.page.on("request", lambda request: asked_for.append(request.url))
    for each in (second, tab):
        each.show(watched)
    second.page.evaluate("isAway = true")
    assert tab.page.evaluate("asked") == 0
    tab.choose("Preferences", "Turn notifications on")
    assert eventually(lambda: tab.page.evaluate("asked")) == 1

    gate.set()
    expect(tab.answers).to_have_text(["at last"])
    provider.script(shell("echo '<b>\u202e'\ntrue"), Reply("All **good**"))
    run = other.say("go")
    for each in (tab, second):
        expect(each.page).to_have_title("(1) Watched · Respool")
    assert eventually(lambda: shown(tab, second)) == [["Other", "Needs you: echo '<b> ' true", False]]

    notifier = tab if shown(tab) else second
    notifier.page.evaluate("isAway = false; shown[0].dispatchEvent(new Event('click'))")
    expect(notifier.page).to_have_title("Needs you: Other · Respool")
    expect((second if notifier is tab else tab).page).to_have_title("Watched · Respool")
    eventually(lambda: shown(tab, second) == [["Other", "Needs you: echo '<b> ' true", True]])
    assert second.faults == []

    second.page.close()
    tab.page.evaluate("isAway = true; shown = []")
    run.answer()
    assert eventually(lambda: shown(tab)) == [["Other", "Done. All **good**", False]]
    assert any(url.endswith("archived=any&limit=1") for url in asked_for)  # and for all only after a change
