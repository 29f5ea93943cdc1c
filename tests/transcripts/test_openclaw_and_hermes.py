"""What the recorded files do not hold: archives, checkpoints, rewinds and chains, built to their formats' rules."""

import json
import uuid

from respool.store.db.packing import zstd
from tests.transcripts.keeping import jsonl, write_database
from tests.transcripts.support import START, chat, row, save, sessions_in, texts, tokens

WHEN = "2026-03-01T10-00-00.000Z"


def test_which_of_openclaws_files_count(bring, server, tmp_path):
    counted = ["abc.jsonl", "abc.checkpoint.not-a-uuid.jsonl", "keep.deleted.keep.jsonl", "abc-topic-7.jsonl"]
    archives = [f"abc.jsonl.reset.{WHEN}", f"old.jsonl.deleted.{WHEN}"]
    copies = [f"abc.checkpoint.{uuid.uuid4()}.jsonl", f"abc.jsonl.bak.{WHEN}", "sessions.json.bak.123"]
    for name in (*counted, *archives, *copies):
        save(tmp_path / "sessions" / name, chat(name))
    (tmp_path / "sessions/sessions.json").write_text("{}")
    sessions = [each.get() for each in sessions_in(server, bring(tmp_path / "sessions"))]
    found = {each["title"].split()[0]: each["archived"] for each in sessions}
    assert found == dict.fromkeys(counted, False) | dict.fromkeys(archives, True)
    assert tokens(server) == (600, 0, 60)


def test_the_index_gives_keys_compactions_and_totals(bring, server, tmp_path):
    folder = tmp_path / "sessions"
    save(
        folder / "abc.jsonl", [*chat("abc", 2), row(5, kind="compaction", summary="so far", tokensBefore=900)]
    )
    save(tmp_path / "secret.jsonl", chat("secret"))
    checkpoint = {"reason": "overflow-retry", "tokensAfter": 90, "postCompaction": {"entryId": "r5"}}
    index = {
        "agent:main:main": {
            "sessionId": "abc",
            "label": "Main",
            "inputTokens": 7,
            "compactionCheckpoints": [checkpoint],
        },
        "cron:gone": {
            "sessionId": "../secret",
            "sessionFile": "../secret.jsonl",
            "inputTokens": 50,
            "outputTokens": 5,
        },
    }
    (folder / "sessions.json").write_text(json.dumps(index))
    main, gone = sessions_in(server, bring(folder))
    assert (main.get()["key"], main.get()["title"], texts(gone)) == ("agent:main:main", "Main", [])
    [made] = [each["compaction"] for each in main.checkpoints() if each["compaction"]]
    assert (made["trigger"], made["tokens_before"], made["tokens_after"]) == ("overflow", 900, 90)
    assert bring(folder)["calls"] == 0
    assert (tokens(server), server.usage()["totals_without_count"]) == ((250, 0, 25), 1)

    (folder / "abc.jsonl").rename(folder / f"abc.jsonl.reset.{WHEN}")
    save(folder / "next.jsonl", chat("next", 4))
    (folder / "sessions.json").write_text(json.dumps({"agent:main:main": {"sessionId": "next"}}))
    assert bring(folder)["entries"] == 8
    assert server.do("/api/sessions", key="agent:main:main")["title"] == "next asks 0"


def test_openclaws_database_with_packed_events_and_archives(bring, server, tmp_path):
    def event(number, content):
        line = json.dumps(content)
        packed = {"event_zstd": zstd.compress(line.encode())} if number % 2 else {"event_json": line}
        return {"session_id": "live", "seq": number, "created_at": 1} | packed

    def archive(rows):
        return zstd.compress(jsonl(rows).encode())

    cold = [
        {"kind": "header"},
        *({"kind": "event", "row": {"event_json": json.dumps(each)}} for each in chat("cold")),
    ]
    tables = {
        "transcript_events": [
            event(*each) for each in enumerate([*chat("live", 2), row(5, kind="leaf", targetId="r2")])
        ],
        "session_transcript_archives": [{"encoding": "zstd", "archive_blob": archive(chat("old"))}],
        "session_transcript_cold_archives": [
            {"session_id": "cold", "archive_blob": archive(cold)},
            {"session_id": "sly", "archive_name": "../../../outside.jsonl"},
        ],
    }
    save(tmp_path / "outside.jsonl", cold)
    folder = save(tmp_path / f"main/sessions/old.jsonl.reset.{WHEN}.zst", []).parent.parent
    (folder / f"sessions/old.jsonl.reset.{WHEN}.zst").write_bytes(archive(chat("old")))
    (folder / "agent").mkdir()
    write_database(folder / "agent/openclaw-agent.sqlite", tables)
    report = bring(folder)
    assert [texts(each) for each in sessions_in(server, report)] == [
        [f"{name} asks 0", "answer 0"] for name in ("cold", "live", "old")
    ]
    assert (tokens(server), len(report["problems"])) == ((400, 0, 40), 1)


def hermes(file, input_tokens):
    def message(role, content, session="a", **fields):
        return {
            "session_id": session,
            "role": role,
            "content": content,
            "timestamp": START,
            "active": 1,
        } | fields

    messages = [
        message("user", "opening"),
        message("assistant", None, tool_calls=json.dumps([{"name": "terminal", "arguments": "{}"}])),
        message("tool", "\0json:" + json.dumps([{"type": "text", "text": "structured"}])),
        message("user", "taken back", active=0),
        message("assistant", "forgotten"),
        message("user", "latest"),
        *(message("user", text, "b") for text in ("opening", "[CONTEXT SUMMARY]: so far", "latest")),
        message("assistant", "after", "b"),
        message("user", "apart", "c"),
    ]
    sessions = [
        {"id": "a", "started_at": START, "end_reason": "compression", "model": "m", "input_tokens": 100},
        {
            "id": "b",
            "started_at": START + 1,
            "parent_session_id": "a",
            "model": "m",
            "input_tokens": input_tokens,
        },
        {
            "id": "c",
            "started_at": START + 2,
            "parent_session_id": "a",
            "model_config": '{"_branched_from": "a"}',
        },
    ]
    file.unlink(missing_ok=True)
    write_database(
        file, {"sessions": sessions, "messages": [each | {"id": n} for n, each in enumerate(messages, 1)]}
    )
    return file


def test_hermes_with_a_rewind_a_compaction_and_growing_totals(bring, server, provider, tmp_path):
    chain, branch = sessions_in(server, bring(hermes(tmp_path / "state.db", 20)))
    assert (texts(chain), texts(branch)) == (["opening", "forgotten", "latest", "after"], ["apart"])
    assert (chain.results(), len(chain.get("/branches")["data"])) == ([("ok", "structured")], 2)
    assert (server.usage()["calls"], tokens(server)[0]) == (1, 120)
    assert bring(hermes(tmp_path / "state.db", 50))["entries"] == 0
    assert tokens(server)[0] == 150
    chain.say("go on")
    assert [text in provider.requests[-1].text for text in ("so far", "latest", "forgotten")] == [
        True,
        True,
        False,
    ]
