"""Attached files and queued messages, with the real agents."""

import pytest

from tests.agents.setups import real
from tests.runs.test_queue import PDF, file, typed
from tests.scripted import Reply


def test_a_text_file_arrives_and_a_pdf_is_refused(external_agent):
    bench, session = external_agent, external_agent.session
    refused = session.post("/runs", input=[file("report.pdf", PDF)]).json()["error"]
    assert refused["code"] == "files_not_supported" and "report.pdf" in refused["message"]
    bench.provider.script(Reply("read"))
    session.say([typed("look"), file("notes.txt", "forty-two teapots".encode("utf-16"))])
    assert "forty-two teapots" in bench.provider.requests[-1].text


@pytest.mark.parametrize("agent", [real("pi")])
def test_an_agent_that_dies_holds_the_queue(agent, bench_for):
    bench = bench_for(agent)
    run, tool = bench.long_turn(2)
    queued = bench.session.start("next", attended=True)
    bench.kill_agent(tool)
    assert (run.wait()["status"], queued.wait()["hold_reason"]) == ("failed", "failed")
