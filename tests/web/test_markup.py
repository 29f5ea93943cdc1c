"""Text from a user, a model, a tool or a file stays text, wherever the page shows it."""

import pytest
from playwright.sync_api import expect

from tests.scripted import Call, Failure, Reply
from tests.support.native import Session

pytestmark = pytest.mark.browser

MARKUP = "<img class=planted src=x onerror=alert(1)><b class=planted>"


def marked(name):
    return f"{MARKUP}{name}"


def test_markup_in_every_field_stays_text(tab, server, provider, tmp_path):
    def shows(*names, within=tab.page):
        for name in names:
            expect(within.get_by_text(marked(name)).filter(visible=True).first).to_be_visible()
        expect(tab.page.locator(".planted")).to_have_count(0)

    (folder := tmp_path / marked("folder")).mkdir()
    settings = {name: marked(name) for name in ("title", "model", "instructions")}
    session = Session.create(server, folder, approval="auto", **settings)
    links = f"[link](javascript:alert(1)) ![picture]({provider.url}/seen.png)"
    calls = [
        Call("write", {"path": marked("path"), "content": marked("content")}),
        Call("odd", {"a": marked("argument")}),
    ]
    provider.script(
        Reply(
            f"{marked('answer')} {links}\n\n```html\n{marked('code')}\n```",
            calls,
            reasoning=marked("thought"),
        ),
        Reply("word " * 3000),
        Failure(500, marked("error")),
    )
    session.say(marked("prompt"))
    session.say("again")
    provider.script(Reply(marked("summary")))
    session.do("/compact")
    session.do("/checkpoints", label=marked("label"))
    server.http.patch(session.path, json={"approval": "ask"})
    provider.script(Reply(calls=[Call("shell", {"command": f"echo '{marked('command')}' \u202e"})]))
    asking = session.say("more")
    session.start(marked("queued"))

    tab.show(session)
    expect(tab.thread.locator(".changes")).to_be_visible()
    for fold in tab.thread.locator(".step > details > summary, :is(.compaction, .changes) > summary").all():
        fold.click()
    shows("title", "folder", "model", "prompt", "answer", "code", "thought", "path", "content", "argument")
    shows("error", "summary", "command", "queued")
    expect(tab.thread).to_contain_text(f"bytes to {marked('path')}")
    expect(tab.page.get_by_role("region", name="Approval")).to_contain_text("\\u202e")
    expect(tab.answers.first.get_by_role("link")).to_have_text(["Image: picture"])
    expect(tab.thread.locator("img")).to_have_count(0)

    asking.stop()
    tab.button("History").click()
    shows("label")
    tab.button("Context").click()
    tab.page.locator(".context-item summary").first.click()
    shows("instructions")
    (folder / marked("path")).write_text("mine")
    tab.button("Rewind").first.click()
    shows("prompt", "path", within=tab.dialog)
    tab.confirm("Cancel")
    tab.choose("Session actions", "Delete")
    shows("title", within=tab.dialog)
    tab.confirm("Cancel")
    tab.page.get_by_role("searchbox").fill("planted")
    expect(tab.page.locator(".snippet").first).to_contain_text("<b class=planted>")
    tab.page.get_by_role("link", name="Usage").click()
    shows("title", "model", within=tab.page.get_by_role("table"))
