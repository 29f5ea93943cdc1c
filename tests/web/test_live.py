"""The page while a run is under way, and with sessions that the Responses API makes."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.scripted import Failure, Reply
from tests.support.gates import waiting_for
from tests.support.native import Session, shell

pytestmark = pytest.mark.browser


def story(tab):
    """Questions, answers and endings, in the order in which they are shown."""
    return tab.thread.locator(".bubble, :is(.step, .live-end) > .markdown, .ending strong")


def test_output_and_a_retry_show_as_they_come_and_after_a_reload(tab, serve, provider, folder):
    session = Session.create(serve(retries=3), folder, approval="auto")
    command = rf"printf '\033[31m<b>one</b>\033[0m\n5%%\r'; {waiting_for('a')}; echo 100%; {waiting_for('b')}"
    answer = threading.Event()
    provider.script(
        shell(command),
        Failure(503, "Overloaded", retry_after=0.1),
        Reply("At last, yes", chunk=7, stall_after=1, gate=answer),
        Failure(429, 'Upstream: {"error": {"message": "Slow down"}}', retry_after=55),
    )
    tab.show(session)
    tab.say("Build it")
    output, retry = tab.thread.get_by_role("group", name="Output so far"), tab.thread.locator(".retry")
    expect(output).to_have_text("<b>one</b>\n5%")
    (folder / "a").touch()
    expect(output).to_have_text("<b>one</b>\n100%")
    tab.page.reload()
    expect(output).to_have_text("<b>one</b>\n100%")
    (folder / "b").touch()
    expect(tab.answers).to_have_text(["At last"])
    expect(output).to_have_count(0)
    expect(retry).to_have_count(0)
    answer.set()

    tab.say("Once more")
    waiting = re.compile(r"Retry 1 of 3 in \d+ s\. [^{]*Slow down")
    expect(retry).to_have_text(waiting)
    tab.page.reload()
    expect(retry).to_have_text(waiting)
    expect(retry).not_to_have_text(retry.inner_text())  # it counts down
    tab.button("Stop").click()
    expect(retry).to_have_count(0)


def test_a_response_shows_under_its_own_question_however_it_goes(tab, server, provider):
    provider.script(Reply("Paris"), Failure(500, "Broken"), Reply("Half an answer", chunk=4, stall_after=1))
    first = server.ask("France?")
    tab.open(server, f"#/sessions/{first.session}")
    expect(story(tab)).to_have_text(["France?", "Paris"])
    assert server.ask("Spain?", first)["status"] == "failed"
    shown = ["France?", "Paris", "Spain?", "Failed."]
    expect(story(tab)).to_have_text(shown)

    running = server.ask("Peru?", first, background=True)
    shown += ["Peru?", "Half"]
    expect(story(tab)).to_have_text(shown)
    tab.page.reload()
    expect(story(tab)).to_have_text(shown)
    server.sdk.responses.cancel(running["id"])
    shown += ["Stopped."]
    expect(story(tab)).to_have_text(shown)

    provider.script(Reply("Madrid", gate=(gate := threading.Event())))
    server.ask("Spain, again?", first, background=True)
    expect(story(tab)).to_have_text([*shown, "Spain, again?"])
    gate.set()
    shown += ["Spain, again?", "Madrid"]
    expect(story(tab)).to_have_text(shown)
    tab.page.reload()
    expect(story(tab)).to_have_text(shown)
    assert [entry["text"] for entry in server.entries(first.session, "user")] == ["France?", "Spain, again?"]


def test_a_first_response_that_failed_and_branches_in_the_list(tab, server, provider):
    provider.script(Failure(500, "Broken"))
    failed = server.ask("Anyone there?")
    first = server.ask("Name a colour")
    server.ask("Darker", first)
    branch = server.ask("Lighter", first)
    server.ask("Lighter", first)
    server.ask("Warmer", branch)
    server.ask("Colder", branch)
    tab.open(server, f"#/sessions/{failed.session}")
    expect(story(tab)).to_have_text(["Anyone there?", "Failed."])
    expect(tab.thread).not_to_contain_text("Nothing has been said")
    expect(tab.rows).to_have_count(5)
    assert sorted(tab.rows.all_inner_texts()) == [
        "Anyone there?",
        "Branch 2.1: Colder · Name a colour",
        "Branch 2: Lighter · Name a colour",
        "Branch 3: Lighter · Name a colour",
        "Name a colour",
    ]


def test_json_is_shown_as_it_is_also_while_it_streams(tab, server, provider):
    text = '{\n    "path": "C:\\\\a\\\\*b*",\n\n    "name": "__init__"\n}'
    gate = threading.Event()
    provider.script(Reply("[1] is **prose**"), Reply(text, chunk=len(text) - 2, stall_after=1, gate=gate))
    first = server.ask("Cite")
    tab.open(server, f"#/sessions/{first.session}")
    expect(tab.answers.locator("strong")).to_have_text("prose")
    server.ask("As JSON", first, background=True)
    live = tab.thread.locator(".live-end pre")
    expect(live).to_contain_text("__init__")
    assert live.text_content() == text[:-2]
    gate.set()
    assert tab.thread.locator(".step pre").text_content() == text
