"""What the real Claude Code passes on of a call's usage, as it is driven and in its files."""

import json

import pytest

from tests.agents.setups import real
from tests.scripted import Raw
from tests.support.commands import Commands
from tests.transcripts.test_bills import ADVISED, FOR_AN_HOUR, SONNET, bill, streamed


@pytest.mark.parametrize("agent", [real("claude")])
def test_an_advisor_and_an_hours_cache_are_billed_once(agent, bench_for, tmp_path):
    bench = bench_for(agent)
    frames = streamed(SONNET, FOR_AN_HOUR | ADVISED).frames
    bench.provider.script(
        Raw([f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode() for each in frames])
    )
    assert bench.open(model=SONNET).say("hi")["output_text"] == "Hi."
    assert bill(bench.server) == (2, 50_010, 2100, "0.90153")

    bench.server.restart()
    elsewhere = Commands(tmp_path / "other")
    elsewhere("import", bench.home / bench.setup.conversations)
    assert elsewhere("usage", "--json").json["total"] == bench.server.usage()
