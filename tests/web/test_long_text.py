"""The page shows very long text in parts, and says when it has only some of it."""

import json

import pytest
from playwright.sync_api import expect

from tests.scripted import Reply

pytestmark = pytest.mark.browser


def test_an_abridged_answer_can_be_downloaded_whole(tab, session, provider, monkeypatch):
    monkeypatch.setattr("respool.context.abridging.MAX_LISTED_CHARACTERS", 1000)
    monkeypatch.setattr("respool.context.abridging.ABRIDGED_CHARACTERS", 100)
    answer = "**Bold** " + "word " * 400
    provider.script(Reply(answer))
    session.say("Go")
    tab.show(session)
    expect(tab.answers.locator("strong")).to_have_text("Bold")
    expect(tab.answers).to_contain_text("characters left out")
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Download all of it").click()
    assert json.loads(download.value.path().read_text())["text"] == answer
