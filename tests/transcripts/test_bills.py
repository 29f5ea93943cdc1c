"""Each field that changes a price, and each way in which one call is written twice."""

import sqlite3
from contextlib import closing

import pytest

from tests.scripted import Raw
from tests.support.commands import Commands
from tests.transcripts import codex_rows as codex
from tests.transcripts import support as pi
from tests.transcripts.claude_rows import answered, asked
from tests.transcripts.support import START, save

SONNET, OPUS = "claude-sonnet-4-6", "claude-opus-4-7"
FOR_AN_HOUR = {
    "input_tokens": 10,
    "cache_creation_input_tokens": 100_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 100_000},
}


def iteration(kind, tokens_in, tokens_out, model=None):
    return {"type": kind, "model": model, "input_tokens": tokens_in, "output_tokens": tokens_out}


ADVISED = {"iterations": [iteration("message", 1000, 100), iteration("advisor_message", 50_000, 2000, OPUS)]}
FALLBACK = iteration("fallback_message", 1000, 100, SONNET)
# What a call of 1,000 tokens in and 100 out also reports, and then its calls, input, output and cost.
REPORTS = {
    "hour": (SONNET, FOR_AN_HOUR, (1, 10, 100, "0.60153")),
    "advisor": (SONNET, ADVISED, (2, 51_000, 2100, "0.3045")),
    "compaction": (
        SONNET,
        {"iterations": [iteration("compaction", 10_000, 1000)]},
        (2, 11_000, 1100, "0.0495"),
    ),
    "declined": (
        SONNET,
        {"iterations": [iteration("message", 1000, 20, OPUS), FALLBACK]},
        (2, 2000, 120, "0.01"),
    ),
    "maybe-free": (
        SONNET,
        {"iterations": [iteration("message", 900, 0, OPUS), FALLBACK]},
        (2, 1900, 100, "0.0045"),
    ),
    "fast": ("claude-opus-4-8", {"speed": "fast"}, (1, 1000, 100, "0.015")),
    "older-fast": (OPUS, {"speed": "fast"}, (1, 1000, 100, "0.045")),
    "unlisted-speed": (SONNET, {"speed": "fast"}, (1, 1000, 100, None)),
    "batch": (SONNET, {"service_tier": "batch"}, (1, 1000, 100, "0.00225")),
    "us-and-searches": (
        SONNET,
        {"inference_geo": "us", "server_tool_use": {"web_search_requests": 2}},
        (1, 1000, 100, "0.02495"),
    ),
    "long": ("claude-sonnet-4-5", {"input_tokens": 300_000}, (1, 300_000, 100, "1.80225")),
    "two-short": (
        "claude-sonnet-4-5",
        {"input_tokens": 300_000, "iterations": [iteration("message", 150_000, 50)] * 2},
        (1, 300_000, 100, "0.9015"),
    ),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "claude/one.jsonl"


def bill(server, **filters):
    total = server.usage(**filters)
    return total["calls"], total["input_tokens"], total["output_tokens"], total["cost_usd"]


def streamed(model, reported):
    usage = {"input_tokens": 1000, "output_tokens": 100} | reported
    iterations = {"iterations": usage.pop("iterations", None)}
    message = {"id": "msg_1", "role": "assistant", "model": model, "content": []}
    return Raw(
        [
            {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi."}},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"},
                "usage": {"output_tokens": 100} | iterations,
            },
            {"type": "message_stop"},
        ]
    )


def running_total(**by_model):
    return {"type": "cost-state", "startTime": START * 1000, "modelUsage": by_model}


def test_a_file_of_claude_code_and_our_own_wire_give_the_same_price(serve, provider, tmp_path):
    server = serve(wire="anthropic")
    for name, (model, reported, _) in REPORTS.items():
        rows = [asked(1, name, sessionId=name), answered(2, "Hi.", call=name, model=model, **reported)]
        save(tmp_path / f"claude/{name}.jsonl", rows)
    sessions = Commands(server.data)("import", tmp_path / "claude", "--json").json["sessions"]
    expected = {name: right for name, (_, _, right) in REPORTS.items()}
    assert {each["title"]: bill(server, session=each["id"]) for each in sessions} == expected

    for name, (model, reported, right) in REPORTS.items():
        provider.script(streamed(model, reported))
        assert bill(server, session=server.ask("hi", model=model, stream=True).session) == right, name
    assert server.usage()["calls_without_price"] == 4


def test_a_call_has_the_prices_of_its_day(bring, server, file):
    bring(save(file, [asked(1, "in 2025"), answered(2, "long prompts cost more", input_tokens=300_000)]))
    assert server.usage()["cost_usd"] == "1.80225"


def test_a_configured_price_tells_the_cache_writes_apart(serve, file):
    price = {"input": 1, "output": 2, "cache_write": 3, "cache_write_1h": 4, "web_searches": 5}
    server = serve(models={SONNET: {"price": price}})
    usage = FOR_AN_HOUR | {
        "cache_creation_input_tokens": 110_000,
        "server_tool_use": {"web_search_requests": 1},
    }
    Commands(server.data)("import", save(file, [asked(1, "hi"), answered(2, "Hi.", speed="fast", **usage)]))
    assert server.usage()["cost_usd"] == "0.43521"


def in_three_rows():
    return [
        asked(1, "hi"),
        *(answered(2 + n, "a", call="m", output_tokens=count) for n, count in enumerate([4, 4, 700])),
    ]


def test_a_call_that_was_imported_unfinished_is_billed_its_growth(bring, cli, server, file, tmp_path):
    rows = in_three_rows()
    bring(save(file, rows[:2]))
    assert bill(server) == (1, 1000, 4, "0.00306")
    [session] = bring(save(file, rows))["sessions"]
    assert bill(server) == (1, 1000, 700, "0.0135")

    aside = answered(2, "a", call="m", output_tokens=700, cache_read_input_tokens=9000) | {
        "isSidechain": True
    }
    copies = [save(tmp_path / "aside.jsonl", [aside]), save(tmp_path / "stale.jsonl", rows[:2])]
    assert (bring(file, *copies)["calls"], server.usage()["cache_read_tokens"]) == (0, 0)

    cli("export", session["id"], "-o", tmp_path / "export.jsonl")
    elsewhere = Commands(tmp_path / "elsewhere")
    elsewhere("import", tmp_path / "export.jsonl")
    assert elsewhere("usage", "--json").json["total"] == server.usage()


def test_a_call_whose_first_row_has_no_usage_gets_its_cost(bring, server, file):
    rows = [
        asked(1, "hi"),
        answered(2, "a", call="m", input_tokens=0, output_tokens=0),
        answered(3, "b", call="m"),
    ]
    bring(save(file, rows[:2]))
    bring(save(file, rows))
    assert bill(server) == (1, 1000, 100, "0.0045")


def test_what_an_older_version_imported_is_billed_only_what_it_lacks(tmp_path, file):
    """It had the first message unfinished, and an advisor's tokens as the rest of a running total."""
    command, rows = Commands(tmp_path / "older"), in_three_rows()
    total = running_total(**{SONNET: {"inputTokens": 1000, "outputTokens": 100}})
    total["modelUsage"][OPUS] = {"inputTokens": 50_000, "outputTokens": 2000}
    other = file.with_name("two.jsonl")
    save(file, rows[:2])
    save(other, [asked(11, "two", None, sessionId="two"), answered(12, "b"), total])
    command("import", file.parent)
    with closing(sqlite3.connect(tmp_path / "older/respool.db")) as database, database:
        database.execute(
            "UPDATE imported_calls SET input_tokens = NULL, output_tokens = NULL, cost_usd = NULL"
        )

    save(file, rows)
    save(other, [asked(11, "two", None, sessionId="two"), answered(12, "b", **ADVISED), total])
    assert [command("import", file.parent, "--json").json["calls"] for _ in range(2)] == [1, 0]
    used = command("usage", "--json").json["total"]
    assert (used["calls"], used["output_tokens"], used["cost_usd"]) == (3, 2800, "0.318")


def test_the_rest_of_a_running_total_is_priced_by_model(bring, server, file):
    """A child that outlasts its parent's last row is in the total, and a sum of prompts is no long prompt."""
    child = answered(9, "late", None, call="child") | {"isSidechain": True, "agentId": "a"}
    save(file.with_suffix("") / "subagents/agent-a.jsonl", [child])
    total = running_total(
        **{
            f"{SONNET}[1m]": {"inputTokens": 302_000, "outputTokens": 200},
            OPUS: {"inputTokens": 50_000, "outputTokens": 2000},
            "claude-haiku-4-5": {"inputTokens": 1000, "webSearchRequests": 3},
        }
    )
    bring(save(file, [asked(1, "hi"), answered(2, "Hi.", **ADVISED), total]).parent)
    costs = {each["model"]: each["cost_usd"] for each in server.get("/api/usage", group_by="model")["groups"]}
    assert costs == {SONNET: "0.909", OPUS: "0.3", "claude-haiku-4-5": "0.031"}


@pytest.mark.parametrize("is_apart", [False, True])
def test_a_codex_child_does_not_bill_its_parents_calls(is_apart, bring, server, tmp_path):
    replayed = codex.turn("a", codex.counted(1000, 1000), codex.counted(2000, 3000))
    child = codex.rollout(tmp_path / "a", 2, replayed, second=60, source=codex.spawned_by(1))
    parent = codex.rollout(tmp_path / ("b" if is_apart else "a"), 1, replayed)
    bring(child, parent)
    assert bill(server)[:2] == (2, 3000)


def test_codex_children_that_look_alike_each_bill_their_own_calls(bring, server, tmp_path):
    home, replayed = tmp_path / "codex", codex.turn("a", codex.counted(3000, 3000))
    codex.rollout(home, 1, codex.turn("a", codex.billed("a", 3000), codex.counted(3000, 3000)))
    for number in (2, 3):
        codex.rollout(
            home, number, [*replayed, *codex.turn("b", codex.counted(500, 3500))], source=codex.spawned_by(1)
        )
    codex.rollout(home, 4, replayed, forked_from_id=codex.thread_id(1))
    bring(home)
    assert bill(server)[:2] == (3, 4000)


def test_codexs_tiers_searches_and_calls_from_before_an_upgrade(bring, server, tmp_path):
    search = "response_item", {"type": "web_search_call", "action": {"type": "search"}}
    rows = [
        *codex.turn("older", codex.counted(1000, 1000)),
        codex.event("thread_settings_applied", thread_settings={"service_tier": "priority"}),
        *codex.turn("fast", codex.billed("fast"), codex.counted(1000, 2000)),
        *codex.turn("flex", codex.billed("flex", service_tier="flex")),
        *codex.turn("unlisted", codex.billed("unlisted", service_tier="other")),
        codex.event("thread_settings_applied", thread_settings={}),
        *codex.turn("searching", search, codex.billed("searching")),
    ]
    bring(codex.rollout(tmp_path / "codex", 1, rows))
    assert (bill(server), server.usage()["calls_without_price"]) == ((5, 5000, 0, "0.02125"), 1)


def test_pis_calls_outside_the_conversation(bring, server, file):
    usage = {"input": 10, "output": 100, "cacheWrite": 100_000, "cacheWrite1h": 100_000}
    report = bring(save(file, [*pi.chat("a"), pi.row(3, kind="usage", model=SONNET, usage=usage)]))
    groups = server.get("/api/usage", group_by="model,purpose")["groups"]
    assert (report["problems"], groups[0]["purpose"], groups[0]["cost_usd"]) == ([], "turn", "0.60153")
