"""The page does what its preview showed, and does it once."""

import pytest
from playwright.sync_api import expect

from tests.retention.support import noise, size_of, titles
from tests.rewind.support import fill, prompts, repository, texts, turn
from tests.scripted import Reply
from tests.support.native import Session, in_a_tool

pytestmark = pytest.mark.browser


def lose_one_answer(tab, part):
    """The next such request that is no dry run reaches the server, and its answer does not come back."""

    def lose(route):
        if route.request.post_data_json.get("dry_run"):
            return route.continue_()
        route.fetch()
        route.abort()
        return tab.page.unroute(f"**/{part}")

    tab.page.route(f"**/{part}", lose)


def hold_previews(tab):
    """Dry runs of a rewind get no answer."""
    tab.page.route(
        "**/rewind", lambda route: None if route.request.post_data_json.get("dry_run") else route.continue_()
    )


@pytest.mark.sqlite_only
def test_a_clean_up_erases_no_history_that_it_did_not_show(tab, serve):
    server = serve(retention={"max_disk_bytes": "850 kB"})
    sessions = []
    while server.do("/api/gc")["bytes_after"] < 800_000:
        sessions.append(Session.create(server, title=f"Number {len(sessions)}"))
        sessions[-1].say(noise(25_000, len(sessions)))

    def preview():
        tab.button("Preview a clean-up").click()
        tab.dialog.get_by_label("Also what is over a limit").check()
        expect(tab.button("Clean up", tab.dialog)).to_be_enabled()
        expect(tab.dialog).to_contain_text("No history would be erased.")

    tab.open(server, "#/storage")
    preview()
    sessions[-1].say("A short turn, whose log alone is over the budget.")
    assert size_of(server) > 850_000
    tab.confirm("Clean up")
    expect(tab.toast.last).to_contain_text("Erased no history.")

    preview()
    sessions[-1].say(noise(850_000 - size_of(server) + 20_000, "long"))
    tab.button("Clean up", tab.dialog).click()
    expect(tab.dialog.get_by_role("row").nth(1)).to_contain_text("Number 0")
    assert len(titles(server)) == len(sessions)
    tab.confirm("Clean up")
    erased = len(sessions) - len(titles(server))
    assert 1 <= erased <= 3
    expect(tab.toast.last).to_contain_text(f"Erased {erased} session")


def test_a_turn_from_another_client_brings_a_new_preview(tab, session, provider, folder):
    turn(provider, session, "echo 1 > a")
    tab.show(session)
    tab.button("Rewind").click()
    expect(tab.dialog).to_contain_text("1 turn will leave")
    turn(provider, session, "echo 2 > b")
    tab.button("Rewind", tab.dialog).click()
    leaving = tab.dialog.get_by_role("list", name="Turns that leave").get_by_role("listitem")
    expect(leaving).to_have_text(["echo 1 > a", "echo 2 > b"])
    assert sorted(texts(folder)) == ["a", "b"]
    tab.confirm("Rewind")
    assert (prompts(session), texts(folder)) == ([], {})


def test_overwriting_shows_the_edits_that_are_lost_and_only_loses_those(tab, session, provider, folder):
    turn(provider, session, "echo theirs > a")
    fill(folder, {"a": "mine\n"})
    tab.show(session)
    tab.button("Rewind").click()
    tab.dialog.get_by_label("Rewind them too").check()
    expect(tab.dialog.locator(".diff")).to_contain_text("mine")
    fill(folder, {"a": "mine\nlater\n"})
    hold_previews(tab)
    tab.button("Rewind", tab.dialog).click()
    expect(tab.dialog).to_contain_text("nothing was rewound")
    expect(tab.dialog.get_by_label("Leave them alone")).to_be_checked()  # before the next preview has come
    tab.page.unroute("**/rewind")
    tab.dialog.get_by_label("Rewind them too").check()
    expect(tab.dialog.locator(".diff")).to_contain_text("later")
    tab.confirm("Rewind")
    assert texts(folder) == {}


def test_the_preview_names_processes_and_a_compaction(tab, session, provider):
    turn(provider, session, "sleep 300 &")
    session.say("words " * 4000)
    provider.script(Reply("A summary."))
    session.do("/compact")
    tab.show(session)
    tab.button("Rewind").first.click()
    expect(tab.dialog).to_contain_text("does not start it again: sleep 300 &")
    expect(tab.dialog).to_contain_text("A compaction is taken back too")


def test_a_fork_whose_answer_is_lost_is_made_once(tab, server, session):
    session.say("hello")
    tab.show(session)
    lose_one_answer(tab, "fork")
    tab.button("Fork from here").click()
    tab.button("Fork", tab.dialog).click()
    expect(tab.dialog).to_contain_text("cannot be reached")
    tab.confirm("Fork")
    assert len(titles(server)) == 2


def resend(tab, text):
    tab.dialog.get_by_label("Edited message").fill(text)
    tab.button("Rewind and send", tab.dialog).click()


def test_an_edit_is_resent_once_and_a_blank_one_changes_nothing(tab, session, provider, folder):
    turn(provider, session, "echo 1 > a")
    tab.show(session)
    tab.button("Edit and resend").click()
    resend(tab, "  ")
    expect(tab.dialog).to_contain_text("The message is empty")
    assert texts(folder) == {"a": "1\n"}

    lose_one_answer(tab, "rewind")
    resend(tab, "better")
    expect(tab.dialog).to_contain_text("cannot be reached")
    tab.confirm("Rewind and send")
    expect(tab.answers).to_have_text(["ok"])
    assert (prompts(session), texts(folder), len(session.get("/runs")["data"])) == (["better"], {}, 2)


def test_a_held_message_waits_while_an_edit_is_resent(tab, session, provider, folder):
    run, _ = in_a_tool(provider, session, folder)
    held = session.start("delete everything")
    run.stop()
    tab.show(session)
    tab.button("Edit and resend").click()
    resend(tab, "better")
    expect(tab.answers).to_have_text(["ok"])
    expect(tab.page.get_by_role("list", name="Waiting messages")).to_contain_text("On hold")
    expect(tab.button("Undo")).to_have_count(0)
    assert (prompts(session), held.now()["held"]) == (["better"], True)


def test_undoing_a_merge_leaves_a_later_turn_alone(tab, server, provider, folder):
    repository(folder, {})
    parent = Session.create(server, folder, approval="auto")
    fork = Session(server, parent.do("/fork", worktree=True))
    turn(provider, fork, "echo 1 > a")
    tab.show(fork)
    tab.page.get_by_role("button", name="Merge into").click()
    tab.button("Merge", tab.dialog).click()
    expect(tab.button("Undo", tab.dialog)).to_be_visible()
    parent.say("later")
    tab.button("Undo", tab.dialog).click()
    expect(tab.toast).to_contain_text("The parent has changed since")
    assert (prompts(parent)[-1], (folder / "a").exists()) == ("later", True)
