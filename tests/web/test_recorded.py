"""A session whose agent works in its own terminal."""

import pytest
from playwright.sync_api import expect

from tests.recording.terminal import FakePi

pytestmark = pytest.mark.browser


def test_it_is_live_and_the_page_does_not_pretend_to_control_the_agent(tab, server, folder, request):
    pi = FakePi(server, folder)
    request.addfinalizer(pi.die)
    pi.turn("echo 1 > a")
    after_first = pi.leaf
    tab.show(pi.session)
    pi.turn("echo 2 > b")
    expect(tab.prompts).to_have_text(["echo 1 > a", "echo 2 > b"])

    pi.leaf = after_first  # the agent's own rewind
    pi.begin("echo 3 > c")
    expect(tab.prompts).to_have_text(["echo 1 > a", "echo 3 > c"])
    expect(tab.button("Undo")).to_have_count(0)
    expect(tab.button("Stop")).to_have_count(0)
    tab.button("Stop recording").click()
    expect(tab.thread).to_contain_text("cannot stop an agent in its own terminal")
    expect(tab.button("Continue")).to_have_count(0)
