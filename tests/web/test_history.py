"""History, pins and what a diff's lines do not show, in the page."""

import re

import pytest
from playwright.sync_api import expect

from tests.rewind.support import fill, turn
from tests.rewind.test_timeline import writing
from tests.scripted import Reply
from tests.support.native import Session, held_back
from tests.web.browsing import Tab

pytestmark = pytest.mark.browser


def test_history_says_what_a_rewind_did_and_where_files_and_conversation_are(tab, server, session, provider):
    one, _ = writing(provider, session, "one", "two")
    tab.show(session)
    session.rewind(one, scope="files")
    sign = "The files are as “one” left them, but the conversation is at the end of “two”."
    expect(tab.page.locator(".dock .apart")).to_have_text(sign)
    tab.page.reload()
    expect(tab.page.locator(".dock .apart")).to_have_text(sign)
    tab.button("History").click()
    rows = tab.page.locator(".graph li")
    here = rows.filter(has_text="You are here")
    expect(tab.page.locator(".panel .apart")).to_have_text(sign)
    expect(here).to_contain_text(re.compile("Rewound to the end of “one”.*Files only"))
    expect(rows.filter(has_text="The files are here").locator(".row-title")).to_have_text("one")

    here.get_by_role("button").first.click()
    tab.confirm("Rewind")
    expect(here).to_contain_text("Undid the rewind, back to the end of “two”")
    expect(tab.page.locator(".apart")).to_have_count(0)

    run, gate = held_back(provider, session)
    expect(here).to_contain_text("In progress")
    gate.set()
    run.wait()
    tab.show(Session(server, session.do("/fork")))
    expect(tab.page.get_by_role("link", name="Parent session")).to_be_visible()
    tab.button("History").click()
    expect(rows.locator(".row-title")).to_have_text(["Forked here", "first", "two", "one", "Start"])
    expect(here).to_contain_text("Forked here")


def test_a_pin_shows_in_every_tab_and_in_what_the_model_gets(tab, session, provider):
    provider.script(Reply("The code is 4711."), *[Reply("word " * 2000)] * 3)
    for number in range(4):
        session.say(f"turn {number}")
    tab.show(session)
    other = Tab(tab.context)
    other.show(session)
    tab.button("Pin answer").first.click()
    tab.button("Pin message").nth(1).click()
    expect(other.button("Unpin answer")).to_have_text("Pinned")
    other.button("Unpin message").click()
    expect(tab.button("Pin message")).to_have_count(4)
    tab.page.reload()
    expect(tab.button("Unpin answer")).to_have_count(1)

    provider.script(Reply("They spoke of words."))
    tab.choose("Session actions", "Compact")
    tab.dialog.get_by_label("What should the summary keep?").fill("the colours")
    tab.confirm("Compact")
    assert "the colours" in provider.requests[-1].text
    session.say("after")
    sent = next(each["text"] for each in session.get("/context")["messages"] if each.get("compaction"))
    assert (
        "Pinned, word for word:\n<assistant>The code is 4711." in sent and sent in provider.requests[-1].text
    )
    tab.thread.get_by_text("Compacted from").click()
    expect(tab.thread.locator(".compaction pre")).to_have_text(sent)
    tab.button("Context").click()
    expect(tab.page.locator(".context-item.summary pre")).to_have_text(sent)
    tools = tab.page.locator(".context-item", has_text="Tools")
    tools.locator("summary").click()
    expect(tools).to_contain_text('"command"')
    tab.button("History").click()
    expect(tab.page.locator(".graph li", has_text="On request")).to_contain_text("Compacted from")


def test_diffs_name_what_their_lines_do_not_show(tab, session, provider, folder, cli):
    fill(folder, dict.fromkeys(["ends", "both", "mode", "bom", "last", "kind"], "a\nb\n"))
    (folder / "mode").chmod(0o644)
    turn(
        provider,
        session,
        r"printf 'a\r\nb\r\n' > ends; printf 'a\r\nc\r\n' > both; chmod 755 mode; printf 'a\nb' > last; "
        r"printf '\357\273\277a\nb\n' > bom; ln -sf ends kind; printf '\0' > data; : > void; "
        "head -c 4200000 /dev/zero | tr '\\0' x > huge",
    )
    notes = {
        "bom": "byte order mark added",
        "both": "line ends LF → CRLF",
        "data": "binary, 1 byte",
        "ends": "line ends LF → CRLF",
        "huge": "too large to show, 4,200,000 bytes",
        "kind": "file → link",
        "last": "final newline removed",
        "mode": "mode 644 → 755",
        "void": "empty",
    }
    tab.show(session)
    tab.thread.locator(".changes > summary").click()
    expect(tab.thread.locator(".change-note")).to_have_text([*notes.values()])
    expect(tab.thread.locator(".tallies")).to_have_text(
        ["", "+1\u22121", "", "", "", "+1\u22122", "+1\u22121", "", ""]
    )
    tab.button("Rewind").click()
    preview = tab.dialog.locator(".file", has=tab.page.get_by_title("ends", exact=True))
    expect(preview.locator("summary")).to_have_text("endsline ends CRLF → LF")
    expect(tab.dialog).to_contain_text("binary, 1 byte")

    listed = cli("diff", session.id, "--last", "--stat").out
    assert dict(re.findall(r"(?m)^\w+ +(\w+) .*\((.*)\)$", listed)) == notes
    patches = {
        each["path"]: each["patch"] for each in cli("diff", session.id, "--last", "--json").json["data"]
    }
    assert patches["ends"].endswith("-a\n-b\n+a\r\n+b\r\n")
    planned = cli("rewind", session.id, session.checkpoints()[0]["id"], "--dry-run")
    assert "ends (line ends CRLF → LF)" in planned.err
