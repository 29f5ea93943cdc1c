from tests.scripted import Call, Reply
from tests.support.native import Session
from tests.tools.test_mcp import COMMAND


def test_a_run_calls_a_real_server_and_goes_on_when_that_dies(provider, serve, tmp_path):
    session = Session.create(serve(mcp={"calc": {"command": COMMAND}}))
    add, die = Call("calc__add", {"a": 2, "b": 3}), Call("calc__crash", {"log": str(tmp_path / "log")})
    provider.script(Reply(calls=[add]), Reply(calls=[die]), Reply(calls=[add]))
    assert session.say("go").answer(always=True).answer()["status"] == "completed"
    assert session.outcomes() == ["ok", "unknown", "ok"]
    assert session.results()[2][1] == "5"
