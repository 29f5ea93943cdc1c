"""A field is honoured, passed on or named in a warning."""

import hashlib
from decimal import Decimal

import pytest

from respool.models import dialects
from tests.scripted import Failure, Raw, Reply
from tests.support.helpers import user

ROUTING = {"service_tier": "flex", "safety_identifier": "ann", "provider": {"order": ["groq"]}}
FIELDS = ROUTING | {"seed": 7, "stop": ["END"], "top_k": 5, "presence_penalty": 0.5}
BY_URL = {"type": "input_file", "filename": "a.pdf", "file_url": "http://127.0.0.1/a.pdf"}
ARCHIVE = {"type": "input_file", "filename": "b.zip", "file_data": "data:application/zip;base64,UEsAAP8="}


def dropped(*names):
    return {f"field_dropped:{name}" for name in names}


@pytest.mark.parametrize(
    ("wire", "sent", "lost"),
    [
        ("chat", FIELDS, []),
        ("responses", ROUTING, ["seed", "stop", "top_k", "presence_penalty"]),
        (
            "anthropic",
            {"stop_sequences": ["END"], "top_k": 5, "metadata": {"user_id": "ann"}},
            ["seed", "service_tier", "provider", "presence_penalty"],
        ),
    ],
)
def test_a_wire_sends_what_it_can_and_the_rest_is_named(wire, sent, lost, serve, provider):
    server = serve(wire=wire)
    answer = server.ask("go", **FIELDS)
    body = provider.requests[-1].body
    assert {name: body[name] for name in (*FIELDS, *sent) if name in body} == sent
    assert set(answer.warnings) == dropped(*lost)
    assert answer["service_tier"] == sent.get("service_tier", "default")
    assert server.get(f"/v1/responses/{answer['id']}") == answer


def test_what_claude_takes_only_in_part_is_named(serve, provider):
    server = serve(wire="anthropic")
    for fields, warnings in [
        ({"temperature": 1.5, "top_p": 0.5}, {"field_changed:temperature"} | dropped("top_p")),
        ({"temperature": 0, "top_k": 3, "reasoning": {"effort": "low"}}, dropped("temperature", "top_k")),
        (
            {"text": {"verbosity": "low"}, "prompt_cache_key": "k"},
            dropped("text.verbosity", "prompt_cache_key"),
        ),
        ({"stop": ["\n", "END"]}, {"field_changed:stop"}),
        ({"service_tier": "default", "user": "ann@example.com"}, set()),
    ]:
        assert set(server.ask("go", **fields).warnings) == warnings
    body = provider.requests[-1].body
    hashed = hashlib.sha256(b"ann@example.com").hexdigest()
    assert (body["service_tier"], body["metadata"]) == ("standard_only", {"user_id": hashed})


@pytest.mark.parametrize(("wire", "lost"), [("chat", ["a.pdf"]), ("anthropic", ["b.zip"]), ("responses", [])])
def test_a_file_that_the_model_does_not_get_is_named(wire, lost, serve):
    answer = serve(wire=wire).ask([user([BY_URL, ARCHIVE])])
    assert answer.warnings == ["file_dropped"] * len(lost)
    assert [name for name in ("a.pdf", "b.zip") if name in str(answer["warnings"])] == lost


def test_openrouter_gets_a_files_url(serve, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "dummy")
    server = serve(upstream=None, providers={"openrouter": {"url": provider.url}}, model="openrouter/m")
    assert server.ask([user([BY_URL])]).warnings == []
    [part] = provider.requests[-1].messages[0]["content"]
    assert part == {"type": "file", "file": {"filename": "a.pdf", "file_data": BY_URL["file_url"]}}


def test_a_strict_server_is_asked_again_without_what_it_does_not_know(server, provider, stream):
    def respond(request):
        unknown = [name for name in ("seed", "service_tier") if name in request.body]
        return Failure(400, f"Unknown parameter: '{unknown[0]}'.") if unknown else Reply("ok")

    provider.respond = respond
    for requests in (3, 4):
        answer = server.ask("go", stream=stream, **FIELDS)
        assert (set(answer.warnings), answer["service_tier"]) == (dropped("seed", "service_tier"), "default")
        assert (len(provider.requests), provider.requests[-1].body["stop"]) == (requests, ["END"])


@pytest.mark.parametrize(
    ("refusal", "unknown"),
    [
        ("Unrecognized request arguments supplied: provider, top_k", {"provider", "top_k"}),
        ('Invalid JSON payload received. Unknown name "seed": Cannot find field.', {"seed"}),
        ('{"type":"extra_forbidden","loc":["body","seed"],"msg":"Extra inputs are not permitted"}', {"seed"}),
        ("service_tier: Extra inputs are not permitted", {"service_tier"}),
        ("Unsupported parameter: 'stop' is not supported with this model.", {"stop"}),
        ("Unsupported value: 'service_tier' does not support 'flex' with this model.", set()),
        ("provider: Unrecognized key(s) in object: 'ordre'", set()),
        ("Tools are not supported by this provider.", set()),
    ],
)
def test_only_a_refusal_of_a_field_itself_takes_it_away(refusal, unknown):
    learnt = dialects.learn(dialects.Dialect(), refusal) or dialects.Dialect()
    assert learnt.unknown_fields == unknown


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_what_changes_nothing_is_no_warning(wire, serve):
    defaults = {
        "temperature": 1,
        "top_p": 1,
        "presence_penalty": 0,
        "top_logprobs": 0,
        "service_tier": "auto",
    }
    empty = {
        "seed": None,
        "stop": [],
        "provider": {},
        "later": None,
        "stream_options": {"include_usage": True},
    }
    answer = serve(wire=wire).ask(
        "go", **defaults, **empty, text={"verbosity": "medium"}, include=["reasoning.encrypted_content"]
    )
    assert answer.warnings == []


def test_unknown_fields_and_unusable_values_are_named_and_are_no_error(server, provider):
    unusable = {"seed": 1.5, "stop": 5, "service_tier": "gold", "max_tool_calls": -1, "provider": "groq"}
    unknown = {"top_logprobs": 3, "enable_thinking": False}
    answer = server.ask(
        "go", **unusable, **unknown, reasoning={"max_tokens": 9}, include=["message.output_text.logprobs"]
    )
    [warning] = answer["warnings"]
    for name in (*unusable, *unknown, "reasoning.max_tokens", "message.output_text.logprobs"):
        assert name in warning["message"]
    assert provider.requests[-1].body.keys().isdisjoint(unusable | unknown)
    assert (answer["service_tier"], answer["max_tool_calls"]) == ("default", None)
    [many] = server.ask("go", **{f"field_{n}" * 50: 1 for n in range(500)})["warnings"]
    assert (many["message"].endswith("and 480 more."), len(many["message"]) < 2000) == (True, True)


def test_max_tool_calls_goes_along_with_hosted_tools(serve, provider):
    server = serve(wire="responses")
    for tools in ([], [{"type": "web_search"}]):
        server.ask("go", tools=tools, max_tool_calls=2)
    assert [request.body.get("max_tool_calls") for request in provider.requests] == [None, 2]


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_a_call_is_billed_in_the_tier_that_served_it(wire, serve, provider):
    server, costs = serve(wire=wire, model="gpt-5.5"), {}
    for tier in ("default", "on_demand", "flex"):
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "input_tokens": 10, "output_tokens": 5}
        served = {"service_tier": tier, "usage": usage}
        frames = {
            "chat": served | {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]},
            "responses": {
                "type": "response.completed",
                "response": served | {"status": "completed", "output": [said]},
            },
        }
        provider.script(Raw([frames[wire]]))
        costs[tier] = Decimal(server.usage(session=server.ask("go", service_tier="flex").session)["cost_usd"])
    assert costs["default"] == costs["on_demand"] == 2 * costs["flex"] > 0


def test_a_request_that_goes_on_as_it_was_written_loses_nothing(server, provider):
    body = {
        "messages": [{"role": "user", "content": "go"}],
        "model": "m",
        "prompt_cache_key": "k",
        "verbosity": "low",
    }
    server.do("/v1/chat/completions", **body)
    [session] = server.get("/api/sessions")["data"]
    run = server.get(f"/api/runs/{server.entries(session['id'])[0]['run_id']}")
    assert (provider.requests[-1].body["verbosity"], run["warnings"]) == ("low", [])


def test_a_tier_without_a_price_does_not_get_round_a_spending_limit(serve, provider):
    server = serve(model="gpt-5.5")
    key = {"Authorization": f"Bearer {server.do('/api/keys', name='ann', max_usd='1')['secret']}"}
    for tier, sent in [("flex", "flex"), ("ultrafast", None)]:
        answer = server.ask("go", service_tier=tier, headers=key)
        assert (provider.requests[-1].body.get("service_tier"), bool(answer.warnings)) == (sent, not sent)
    body = {"model": "gpt-5.5", "messages": [{"role": "user", "content": "go"}], "service_tier": "ultrafast"}
    assert server.http.post("/v1/chat/completions", json=body, headers=key).status_code == 400
