"""The files that the real agents write, imported. `scripts/record-agents` keeps them as fixtures."""

from tests.agents.setups import IS_RECORDING
from tests.agents.taping import FIXED_USAGE
from tests.scripted import Reply
from tests.support.commands import Commands
from tests.support.helpers import image, png
from tests.transcripts.keeping import keep


def tell_story(bench):
    """Parallel calls, an image, a child agent, a compaction and a rewind."""
    session, provider, setup = bench.session, bench.provider, bench.setup
    provider.fixed_usage = FIXED_USAGE
    first = bench.turn(1)
    provider.script(Reply("Both.", [setup.shell("echo a"), setup.shell("echo b")]), Reply("answer-2"))
    session.say([{"type": "input_text", "text": "question-2"}, image(png(8, 8))])
    if setup.child:
        steps = [*(Reply(calls=[call]) for call in setup.child("child-task")), Reply("parent-answer")]
        provider.respond = lambda request: (
            steps.pop(0) if "question-1" in request.text else Reply("child-answer")
        )
        session.say("delegate")
    provider.respond = lambda request: Reply("the-summary")
    session.do("/compact")
    bench.turn(3)
    session.rewind(first["checkpoint_id"])
    bench.turn(4)


def test_each_call_counts_once_here_and_elsewhere(external_agent, tmp_path):
    bench = external_agent
    tell_story(bench)
    bench.assert_ledger_is_true()
    bench.server.restart()
    files, before = bench.home / bench.setup.conversations, bench.server.usage()

    here = Commands(bench.server.data)("import", files, "--json").json
    assert (here["sessions"], here["problems"], here["driven"] >= 3) == ([], [], True)
    assert bench.server.usage() == before

    elsewhere = Commands(tmp_path / "other")
    assert elsewhere("import", files, "--json").json["problems"] == []
    total = elsewhere("usage", "--json").json["total"]
    for name in ("input_tokens", "cache_read_tokens", "output_tokens"):
        assert total[name] == before[name]
    if IS_RECORDING:
        keep(bench.agent, files)
