import pytest

from tests.scripted import Reply
from tests.support.helpers import contents, eventually, image, png, user
from tests.support.native import Session, write
from tests.support.server import ThreadServer

pytestmark = pytest.mark.postgres


def everything(server):
    sessions = server.get("/api/sessions")["data"]
    parts = [
        server.get(f"/api/sessions/{session['id']}/{part}")
        for session in sessions
        for part in ("entries", "runs", "checkpoints")
    ]
    return [each | {"node": None} for each in sessions], parts, server.usage(), server.get("/api/keys")


def test_a_store_moves_whole(serve, provider, folder, cli, cluster, with_key, tmp_path):
    old, store = serve(), cluster.new_store()
    answer = old.ask([user([{"type": "input_text", "text": "a heron"}, image(png(padding=5000))])])
    old.do("/api/budgets", name="each", user="*", max_tokens=10**9)
    with_key(old, "ci").ask("mine", user="ann")
    session = Session.create(old, folder, approval="auto")
    provider.script(write("note", "written"), Reply("done"))
    session.say("work")
    schedule = old.do("/api/schedules", input="Go.", at="2999-01-01", session={"workspace": str(folder)})
    before, budgets = everything(old), old.get("/api/budgets")
    assert "Another Respool" in cli("migrate", "--to", store, status=1).err
    old.stop()

    with ThreadServer(tmp_path / "other", database=cluster.new_store(), upstream=provider.url) as other:
        other.do("/api/budgets", name="theirs", max_usd=1)
    assert "has data" in cli("migrate", "--to", other.database, status=1).err
    assert "Moved 3 sessions" in cli("migrate", "--to", store).out
    assert "has data" in cli("migrate", "--to", store, status=1).err
    new = serve(database=store)
    assert (everything(new), new.get("/api/budgets")) == (before, budgets)
    new.ask("and now?", answer)
    assert contents(provider.requests[-1])[0] == contents(provider.requests[0])[0]
    assert eventually(lambda: new.get("/api/search", q="heron")["data"])
    session = Session(new, {"id": session.id})
    session.rewind(session.checkpoints()[0]["id"])
    assert not (folder / "note").exists()
    assert new.do(f"/api/schedules/{schedule['id']}/run")["run_id"]
    assert new.do("/api/doctor")["ok"]
