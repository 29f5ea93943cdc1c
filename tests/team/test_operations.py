import json

from prometheus_client.parser import text_string_to_metric_families

from tests.scripted import Failure, Reply
from tests.support.helpers import eventually
from tests.support.native import Session, error_of, held_back


def test_metrics_count_requests_runs_and_tokens(server, provider):
    provider.script(Reply("ok", input_tokens=100, output_tokens=7), Failure(400, "no"))
    server.get(f"/v1/responses/{server.ask('hello')['id']}")
    server.post(input="this one fails")
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    found = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert found["respool_runs_total", "completed"] == found["respool_runs_total", "failed"] == 1
    assert (found["respool_tokens_total", "input"], found["respool_tokens_total", "output"]) == (100, 7)
    assert found["respool_request_seconds_count", "GET", "/v1/responses/{response_id}", "200"] == 1
    assert found["respool_runs_under_way",] == 0


def test_json_logs_have_request_ids_and_no_content(node, provider, with_key):
    with node("data", None, RESPOOL_LOG_FORMAT="json") as server:
        provider.script(Reply("private answer"), Failure(400, "bad: private question"))
        holder = with_key(server, "ci")
        made = holder.post(input="private question").headers["x-request-id"]
        holder.post(input="private question")
        holder.http.get("/api/search", params={"q": "private"}, headers={"X-Request-Id": "mine-1"})
        eventually(lambda: "mine-1" in server.log)
    lines = {line["request_id"]: line for line in map(json.loads, server.log.split("\n")[-4:-1])}
    assert lines[made].items() >= {"route": "/v1/responses", "status": 200, "key": "ci"}.items()
    assert lines["mine-1"]["route"] == "/api/search"
    assert "private" not in server.log and "rsk_" not in server.log


def test_too_many_requests_are_turned_away_but_stop_and_readiness_get_through(serve, provider):
    server = serve(max_requests=2)
    session = Session.create(server)
    run, _ = held_back(provider, session)
    with session.watch(), session.watch():
        refused = server.post(input="one more")
        assert (*error_of(refused), "retry-after" in refused.headers) == (429, "overloaded", True)
        assert server.http.get("/ready", headers={"Authorization": ""}).status_code == 200
        assert run.stop()["status"] == "stopped"
    eventually(lambda: server.post(input="room again").status_code == 200)


def test_too_many_runs_are_turned_away_with_nothing_stored(serve, provider):
    server = serve(max_runs=1)
    run, gate = held_back(provider, Session.create(server))
    before = server.stored()
    assert error_of(server.post(input="one more")) == (429, "overloaded")
    assert server.stored() == before
    gate.set()
    run.wait()
    eventually(lambda: server.post(input="room again").status_code == 200)
