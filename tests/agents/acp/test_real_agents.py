"""Real agents that we have no driver for. They start slowly, so each has one story with few starts."""

import json

import pytest

from respool.processes.sandbox import bubblewrap
from tests.agents.acp.presets import SETUPS
from tests.agents.bench import turns_in, warnings_of
from tests.agents.setups import real
from tests.scripted import Reply
from tests.support.native import is_alive


@pytest.mark.parametrize("agent", [real(name) for name in SETUPS])
def test_stop_resume_and_rewind(agent, bench_for, provider):
    bench = bench_for(agent)
    session = bench.open("ask", instructions="Be brief.")
    provider.script(bench.shell("echo 1 > 1.txt"), bench.write("new", "made\n"), Reply("answer-1", cached=5))
    run = session.say("question-1")
    assert (run["pending_approvals"][0]["command"], bench.files()) == ("echo 1 > 1.txt", [])
    run = run.answer("allow")
    [change] = run.preview()["files"]
    assert (change["path"], change["status"], change["patch"]) == ("new", "added", "@@ -0,0 +1 @@\n+made\n")
    first = run.answer("allow")
    assert (first["status"], first["output_text"], warnings_of(first)) == ("completed", "answer-1", [])
    assert "Be brief." in provider.requests[0].text
    total, billed = bench.server.usage(), provider.billed
    assert {name: total[name] for name in vars(billed)} == vars(billed)
    options = session.get("/agent")
    assert options["mode"] == "default" and "plan" in [each["id"] for each in options["modes"]]
    assert options["models"]

    if bench.setup.question:
        provider.script(Reply(calls=[bench.setup.question("Which?", ["this", "the other"])]), Reply("noted"))
        run = session.say("Ask me.")
        assert run["pending_approvals"][0]["choices"] == ["this", "the other"]
        assert run.answer("allow", result="neither")["output_text"] == "noted"
        assert "neither" in json.dumps(provider.requests[-1].messages[-1])

    bench.server.http.patch(session.path, json={"approval": "auto"})
    run, tool = bench.long_turn(2)
    assert run.stop()["status"] == "stopped"
    assert not is_alive(tool) and not bench.processes()
    assert session.outcomes()[-2:] == ["ok", "interrupted"]

    sandbox = "off" if bubblewrap.problem() else "offline"
    bench.server.http.patch(session.path, json={"model": "another-model", "sandbox": sandbox})
    assert bench.remembered() == [1, 2]
    assert provider.requests[-1].model == "another-model"
    assert "another-model" not in (bench.home / f".{agent}/settings.json").read_text()

    session.rewind(first["checkpoint_id"])
    bench.server.restart()
    run, request = bench.probe()
    assert (warnings_of(run), turns_in(request), bench.files()) == (["handed_over"], [1], [1])
    assert "2.txt" not in json.dumps(request.body)
