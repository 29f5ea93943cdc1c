"""What the real command sends to a collector."""

import json
import threading

import pytest

from tests.agents.bench import PROGRAMS, environment_for
from tests.agents.setups import names, real, setup_of
from tests.recording.terminal import FakePi
from tests.scripted import Call, Failure, Reply
from tests.support.compacting import answer_with, fill, say
from tests.support.native import Run, Session, shell
from tests.tracing.collector import caller, span_id

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def run_of(collector, number):
    (request,) = collector.under(span_id(number))
    (run,) = collector.under(request.id)
    return run


def test_each_attempt_is_under_its_caller_and_nothing_private_is_sent(traced, provider, collector):
    server = traced(OTEL_EXPORTER_OTLP_HEADERS="Authorization=Bearer%20abc,SECRET", RESPOOL_LOG_FORMAT="json")
    provider.script(Reply("SECRET answer", input_tokens=100, cached=40, output_tokens=10))
    first = server.ask("SECRET", instructions="SECRET", user="ada", temperature=0.5, headers=caller(1))
    provider.script(Failure(503, "down, with SECRET"))
    server.ask("SECRET", first, stream=True, headers=caller(2))
    provider.script(Failure(400, "refused SECRET"))
    body = {"model": "scripted", "messages": [{"role": "user", "content": "SECRET"}], "seed": 2**63}
    server.http.post("/v1/chat/completions", json=body, headers=caller(3))
    server.do("/v1/embeddings", caller(4), model="scripted", input="SECRET", user="bob")
    server.http.get("/api/sessions/SECRET?q=SECRET", headers=caller(5) | {"tracestate": "SECRET"})
    server.http.get("/SECRET", headers={"traceparent": "SECRET"})
    server.ask("not sampled", headers=caller(6, flags="00"))
    server.finish()

    (request,) = collector.under(span_id(1))
    assert (request.name, request["http.response.status_code"]) == ("POST /v1/responses", 200)
    run = run_of(collector, 1)
    (call,) = collector.under(run.id)
    assert (run.name, run["respool.run.id"], call.trace) == ("invoke_agent builtin", first["id"], f"{1:032x}")
    assert call.attributes.pop("gen_ai.response.time_to_first_chunk") > 0
    assert call.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.request.stream": True,
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.conversation.id": first.session,
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 40,
        "gen_ai.usage.output_tokens": 10,
        "respool.cost_usd": 0.084,
        "server.address": "127.0.0.1",
        "server.port": int(provider.url.split(":")[2].partition("/")[0]),
        "user.id": "ada",
    }
    assert (run["respool.cost_usd"], request["user.id"]) == (0.084, "ada")

    failed, spare = collector.under(run_of(collector, 2).id)
    assert (failed.name, failed.is_error, failed["error.type"]) == (
        "chat scripted",
        True,
        "provider_unavailable",
    )
    assert (spare.name, spare.is_error, spare["user.id"]) == ("chat spare", False, "ada")
    assert spare["respool.cost_usd"] is None
    assert run_of(collector, 3)["error.type"] == "provider_rejected"
    embedding = run_of(collector, 4)
    assert (embedding.name, embedding["user.id"]) == ("embeddings scripted", "bob")
    assert embedding["respool.cost_usd"] > 0
    assert [span.name for span in collector.under(span_id(5))] == ["GET /api/sessions/{session_id}"]
    assert [span.name for span in collector.under("")] == ["GET"]
    assert not [span for span in collector.spans if span.trace == f"{6:032x}"]

    assert (collector.resource["service.name"], collector.credentials) == ("respool", "Bearer abc")
    assert b"SECRET" not in collector.raw and "SECRET" not in server.log
    assert f'"trace_id":"{1:032x}"' in server.log


def test_a_queued_run_stays_with_its_caller_and_content_is_sent_when_asked(
    traced, provider, collector, folder
):
    server = traced(**{CAPTURE: "SPAN_ONLY"}, OTEL_SERVICE_NAME="shop", OTEL_EXPORTER_OTLP_HEADERS="a=SECRET")
    session = Session.create(server, folder, approval="auto")
    gate = threading.Event()
    calls = [*shell("echo hi $OTEL_EXPORTER_OTLP_HEADERS").calls, Call("missing")]
    provider.script(Reply("one", gate=gate), Reply(calls=calls), Reply("two"))
    session.do("/runs", headers=caller(1), input="first " + "long " * 2000)
    queued = Run(server, session.do("/runs", headers=caller(2), input="second"))
    assert queued["status"] == "queued"
    gate.set()
    assert queued.wait()["output_text"] == "two"
    server.finish()

    run = run_of(collector, 2)
    assert (run["respool.run.id"], run["gen_ai.conversation.id"]) == (queued["id"], session.id)
    asking, tool, missing, answering = collector.under(run.id)
    assert (tool.name, tool["gen_ai.tool.call.result"].strip()) == ("execute_tool shell", "hi")
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == calls[0].arguments
    assert (tool.is_error, missing["error.type"]) == (False, "tool_error")
    (said,) = json.loads(asking["gen_ai.output.messages"])
    assert (said["finish_reason"], said["parts"][0]["arguments"]) == ("tool_call", calls[0].arguments)
    shown = json.loads(answering["gen_ai.input.messages"])
    assert [each["role"] for each in shown] == ["user", "assistant", "user", "assistant", "tool", "tool"]
    assert "characters left out" in shown[0]["parts"][0]["content"]
    assert shown[-2]["parts"][0]["id"] == tool["gen_ai.tool.call.id"]
    assert run["respool.cost_usd"] == pytest.approx(
        asking["respool.cost_usd"] + answering["respool.cost_usd"]
    )
    assert collector.resource["service.name"] == "shop"


def test_a_compaction_holds_its_summaries(traced, provider, collector):
    server = traced()
    answer_with(provider)
    last = server.ask(say(99), fill(server), headers=caller(1))
    server.ask(say(100, 3000), server.ask(say(101, 3000), last))
    server.do(f"/api/sessions/{last.session}/compact", caller(2))
    total = server.usage()
    server.finish()

    automatic, turn = collector.under(run_of(collector, 1).id)
    assert turn["respool.purpose"] is None
    for span, trigger in (automatic, "threshold"), (run_of(collector, 2), "manual"):
        assert (span.name, span["respool.compaction.trigger"]) == ("compact", trigger)
        assert span["respool.compaction.tokens_after"] < span["respool.compaction.tokens_before"]
        summaries = {
            (each["respool.purpose"], each["gen_ai.conversation.id"]) for each in collector.under(span.id)
        }
        assert summaries == {("summary", last.session)}
    costs = [span["respool.cost_usd"] for span in collector.named("chat scripted")]
    assert (len(costs), sum(costs)) == (total["calls"], pytest.approx(float(total["cost_usd"])))


def test_a_recorded_turn_is_one_span(traced, collector, folder):
    server = traced()
    pi = FakePi(server, folder, "one")
    pi.turn("echo 1 > a")
    (run,), session = pi.runs(), pi.session
    server.finish()
    pi.die()

    (span,) = collector.named("invoke_agent pi")
    assert (span["respool.run.id"], span["gen_ai.conversation.id"]) == (run["id"], session.id)
    assert span["respool.run.status"] == "completed"


@pytest.mark.skipif(not PROGRAMS, reason="needs the real agents: see scripts/install-agents")
@pytest.mark.parametrize("agent", [real(name) for name in names()])
def test_an_external_agents_reports_become_spans(agent, traced, provider, collector, folder, tmp_path):
    server = traced(**environment_for(agent, tmp_path / "home", provider.url))
    session = Session.create(server, folder, agent=agent, approval="auto")
    provider.script(Reply("one"))
    session.do("/runs", headers=caller(1), input="first", wait=True)
    provider.script(Reply(calls=[setup_of(agent).shell("echo SECRET")]), Reply("two"))
    session.do("/runs", headers=caller(2), input="second", wait=True)
    total = server.usage()
    session.do("/compact", headers=caller(3))
    server.finish()

    first, second = run_of(collector, 1), run_of(collector, 2)
    assert second.name == f"invoke_agent {agent}"
    parts = collector.under(second.id)
    assert sorted(span["gen_ai.operation.name"] for span in parts) == ["chat", "chat", "execute_tool"]
    assert all(0 < span.seconds < second.seconds for span in parts), parts
    calls = [span for span in collector.under(first.id) + parts if span["respool.reported_by"] == agent]
    assert sum(span["gen_ai.usage.output_tokens"] for span in calls) == total["output_tokens"]
    assert sum(span["respool.cost_usd"] or 0 for span in calls) == pytest.approx(
        float(total["cost_usd"] or 0)
    )
    assert [span["gen_ai.conversation.id"] for span in collector.named("compact")] == [session.id]
    assert b"SECRET" not in collector.raw
