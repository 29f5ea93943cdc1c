from datetime import UTC, datetime, timedelta

from tests.scripted import Reply


def test_the_ledger_equals_what_the_provider_billed(server, provider, stream):
    provider.respond = lambda request: Reply("ok", input_tokens=1000, cached=900, output_tokens=7)
    root = server.ask("root", stream=stream)
    for _ in range(2):
        server.ask("branch", root, stream=stream)
    server.ask("unstored", store=False, stream=stream)
    assert server.usage().items() >= vars(provider.billed).items()
    assert server.usage(session=root.session)["calls"] == 2


def test_unknown_is_not_zero(server, provider):
    provider.script(Reply("ok", usage=False))
    assert server.ask("hi")["usage"] is None
    assert server.usage().items() >= {"calls": 1, "calls_without_usage": 1, "cost_usd": None}.items()


def test_costs_are_exact_and_the_config_beats_the_published_price(serve, provider):
    server = serve(models={"gpt-4o-mini": {"price": {"input": "0.1", "cache_read": "0.01", "output": "0.3"}}})
    provider.respond = lambda request: Reply("ok", input_tokens=1000, cached=900, output_tokens=10)
    for model in ("gpt-4o-mini", "gpt-4o-mini", "gpt-4o", "unlisted"):
        server.ask("hi", model=model)
    report = server.get("/api/usage", group_by="model")
    costs = {group["key"]: group["cost_usd"] for group in report["groups"]}
    assert costs == {"gpt-4o": "0.001475", "gpt-4o-mini": "0.000044", "unlisted": None}
    assert (report["total"]["cost_usd"], report["total"]["calls_without_price"]) == ("0.001519", 1)


def test_filters_and_groups(server):
    before = datetime.now(UTC) - timedelta(seconds=1)
    first = server.ask("hi")
    assert (
        server.usage(since=before.isoformat())["calls"],
        server.usage(until=int(before.timestamp()))["calls"],
    ) == (1, 0)
    assert server.usage(since="2020-01-01")["calls"] == 1

    def key(group_by):
        return server.get("/api/usage", group_by=group_by)["groups"][0]["key"]

    assert (key("session"), key("purpose"), key("agent")) == (first.session, "turn", "builtin")
    assert key("day") in (str(before.date()), str(datetime.now(UTC).date()))
    for param, status in [("since", 400), ("group_by", 400), ("session", 404)]:
        reply = server.http.get("/api/usage", params={param: "nope"})
        assert (reply.status_code, reply.json()["error"]["param"]) == (status, param)
