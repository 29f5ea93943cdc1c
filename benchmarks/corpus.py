"""A seeded home folder of Claude Code's and Codex's files, with the rows and fields that the real programs write.

Most sessions are short, and a few hold much of the whole. Tool output is Python's own library, and words are its
reference. Both agents write much twice: Claude Code a tool's result and each step's usage, Codex its items as events.
"""

import base64
import random
import sysconfig
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from .text import passages

CLAUDE_SHARE = 0.6
# The largest sessions of each agent, as shares of its bytes. The others have a median of 150 KB.
LARGEST = (0.12, 0.06, 0.04)
MEDIAN_BYTES = 150_000

_START_MS = 1_790_000_000_000
_DAY_MS = 86_400_000
_WINDOW = 160_000

Row = dict[str, Any]


@cache
def _code() -> str:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(file.read_text(errors="replace") for file in files)


@cache
def _prose() -> str:
    return next(passages(400_000))


@dataclass
class Corpus:
    """Writes the files under `home`, and counts the `tokens` that their calls used."""

    home: Path
    seed: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    largest: "Agent | None" = None

    def __post_init__(self) -> None:
        self.random = random.Random(self.seed)

    def fill(self, size: float) -> None:
        for agent, share in ((Claude, CLAUDE_SHARE), (Codex, 1 - CLAUDE_SHARE)):
            left = size * share
            wanted = [left * each for each in LARGEST]
            while left > 0:
                session = agent(self)
                goal = wanted.pop(0) if wanted else min(self.size(MEDIAN_BYTES, 1.3), size / 50)
                while session.written < goal:
                    session.turn()
                session.close()
                left -= session.written
                self.largest = self.largest or session

    def size(self, median: float, spread: float) -> int:
        return 1 + int(median * self.random.lognormvariate(0, spread))

    def code(self, median: int, spread: float = 1.4) -> str:
        return self._stretch(_code(), min(self.size(median, spread), 100_000))

    def words(self, median: int) -> str:
        return self._stretch(_prose(), min(self.size(median, 1), 20_000))

    def noise(self, size: int) -> str:
        return base64.b64encode(self.random.randbytes(size)).decode()

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def id(self, prefix: str) -> str:
        return f"{prefix}_{self.random.getrandbits(96):024x}"

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def _stretch(self, text: str, size: int) -> str:
        start = self.random.randrange(len(text) - size)
        return text[start : start + size]


class Agent:
    """One session of an agent, which adds to its file turn by turn. `written` includes its children's bytes."""

    path: Path

    def __init__(self, corpus: Corpus, parent: "Agent | None" = None) -> None:
        self.corpus = corpus
        self.parent = parent
        self.id = corpus.uuid()
        self.clock: int = parent.clock if parent else _START_MS + corpus.random.randrange(60 * _DAY_MS)
        self.written = 0
        self.prompt = 0
        self.rows: list[Row] = []

    def turn(self) -> None:
        """An input, about five steps with tools, and an answer. One turn in twelve also starts a child agent."""
        corpus = self.corpus
        self.ask(corpus.words(150))
        for _ in range(min(corpus.size(3, 1), 60)):
            self.use_tool()
            if self.prompt > _WINDOW:
                self.compact(corpus.words(6000))
                self.prompt = 0
        if not self.parent and corpus.chance(1 / 12):
            child = type(self)(corpus, self)
            child.turn()
            self.written += child.written
            self.clock = child.clock
        self.answer(corpus.words(500))
        self.save()

    def close(self) -> None:
        """The program exits."""

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            self.written += file.write(b"".join(orjson.dumps(row) + b"\n" for row in self.rows))
        self.rows.clear()

    def ask(self, text: str) -> None:
        raise NotImplementedError

    def use_tool(self) -> None:
        raise NotImplementedError

    def answer(self, text: str) -> None:
        raise NotImplementedError

    def compact(self, summary: str) -> None:
        raise NotImplementedError

    def now(self) -> str:
        self.clock += self.corpus.random.randrange(1, 4000)
        moment = datetime.fromtimestamp(self.clock / 1000, UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def call(self) -> tuple[int, int, int]:
        """The tokens of one more call: cached, new and output."""
        cached, new, output = self.prompt, self.corpus.size(1500, 0.8), self.corpus.size(200, 0.8)
        self.prompt += new
        self.corpus.tokens.update(cache_read=cached, output=output)
        return cached, new, output


class Claude(Agent):
    def __init__(self, corpus: Corpus, parent: Agent | None = None) -> None:
        super().__init__(corpus, parent)
        folder = corpus.home / f".claude/projects/-home-ann-project{corpus.random.randrange(12)}"
        name = f"subagents/agent-{self.id[:8]}.jsonl"
        self.path = parent.path.with_suffix("") / name if parent else folder / f"{self.id}.jsonl"
        self.session = parent.id if parent else self.id
        self.last: str | None = None
        self.began = self.clock
        self.used: defaultdict[str, Counter[str]] = (
            parent.used if isinstance(parent, Claude) else defaultdict(Counter)
        )

    def close(self) -> None:
        """It writes a running total, of its children's calls too."""
        self._note(
            "cost-state",
            startTime=self.began,
            modelUsage={model: dict(each) for model, each in self.used.items()},
        )
        self.save()

    def ask(self, text: str) -> None:
        corpus = self.corpus
        for operation in ("enqueue", "dequeue"):
            self._note("queue-operation", operation=operation, timestamp=self.now())
        self._note("file-history-snapshot", messageId=corpus.uuid(), snapshot={"trackedFileBackups": {}})
        content: object = text
        if corpus.chance(0.01):
            image = {
                "type": "base64",
                "media_type": "image/png",
                "data": corpus.noise(corpus.size(80_000, 0.7)),
            }
            content = [{"type": "text", "text": text}, {"type": "image", "source": image}]
        is_first = self.last is None
        self._row("user", promptId=corpus.uuid(), message={"role": "user", "content": content})
        for _ in range(8 if is_first else 1):
            self._row("attachment", attachment={"type": "reminder", "content": corpus.words(300)})

    def use_tool(self) -> None:
        corpus = self.corpus
        tools = [self._tool() for _ in range(3 if corpus.chance(0.1) else 1)]
        said = [{"type": "text", "text": corpus.words(100)}] if corpus.chance(0.4) else []
        self._step([*said, *(use for use, _, _ in tools)], "tool_use")
        for use, shown, details in tools:
            self._note("call-started", timestamp=self.now(), toolUseId=use["id"], input=use["input"])
            result = {"tool_use_id": use["id"], "type": "tool_result", "content": shown}
            self._row("user", message={"role": "user", "content": [result]}, toolUseResult=details)
        if corpus.chance(0.3):
            self._row("attachment", attachment={"type": "reminder", "content": corpus.words(150)})

    def answer(self, text: str) -> None:
        self._step([{"type": "text", "text": text}], "end_turn")
        self._row("system", subtype="turn_duration", durationMs=self.corpus.size(30_000, 1))

    def compact(self, summary: str) -> None:
        before, self.last = self.last, None
        details = {"trigger": "auto", "preTokens": self.prompt}
        self._row("system", subtype="compact_boundary", logicalParentUuid=before, compactMetadata=details)
        self._row("user", isCompactSummary=True, message={"role": "user", "content": summary})

    def _tool(self) -> tuple[Row, str, Row]:
        """A call, what the model is shown of its result, and what Claude Code keeps beside that."""
        corpus, path = self.corpus, "/home/ann/project/src/module.py"
        name = corpus.random.choices(("Bash", "Read", "Edit"), (5, 3, 2))[0]
        given: Row
        details: Row
        if name == "Bash":
            given, shown = (
                {"command": corpus.code(80, 0.8), "description": corpus.words(30)},
                corpus.code(500),
            )
            details = {"stdout": shown, "stderr": "", "interrupted": False, "isImage": False}
        elif name == "Read":
            given, text = {"file_path": path}, corpus.code(3000, 1.1)
            shown = "".join(f"{number:6}→{line}" for number, line in enumerate(text.splitlines(True), 1))
            details = {"type": "text", "file": {"filePath": path, "content": text, "startLine": 1}}
        else:
            old, new = corpus.code(250, 1), corpus.code(400, 1)
            given, shown = {"file_path": path, "old_string": old, "new_string": new}, f"{path} was changed."
            patch = [{"oldStart": 1, "lines": [*old.splitlines(), *new.splitlines()]}]
            details = {"oldString": old, "newString": new, "originalFile": corpus.code(6000, 1)}
            details["structuredPatch"] = patch
        return {"type": "tool_use", "id": corpus.id("toolu"), "name": name, "input": given}, shown, details

    def _step(self, blocks: list[Row], stop: str) -> None:
        """A row for each block, and each with all of the usage."""
        corpus = self.corpus
        if corpus.chance(0.5):
            blocks.insert(
                0, {"type": "thinking", "thinking": corpus.words(300), "signature": corpus.noise(500)}
            )
        cached, new, output = self.call()
        corpus.tokens.update(input=3, cache_write=new)
        usage = {
            "input_tokens": 3,
            "cache_creation_input_tokens": new,
            "cache_read_input_tokens": cached,
            "output_tokens": output,
            "output_tokens_details": {"thinking_tokens": 0},
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": new},
            "inference_geo": "",
            "iterations": [],
            "speed": "standard",
        }
        model = "claude-haiku-4-5" if self.parent else "claude-sonnet-4-5"
        message = {"id": corpus.id("msg"), "type": "message", "role": "assistant", "model": model}
        request = corpus.id("req")
        self.used[model].update(
            inputTokens=3, outputTokens=output, cacheReadInputTokens=cached, cacheCreationInputTokens=new
        )
        for block in blocks:
            whole = message | {"content": [block], "stop_reason": stop, "stop_sequence": None, "usage": usage}
            self._row("assistant", message=whole, requestId=request)

    def _note(self, kind: str, **fields: object) -> None:
        self.rows.append({"type": kind, "sessionId": self.session, **fields})

    def _row(self, kind: str, **fields: object) -> None:
        parent, self.last = self.last, self.corpus.uuid()
        row = {"parentUuid": parent, "isSidechain": bool(self.parent), "type": kind, **fields}
        row |= {"uuid": self.last, "timestamp": self.now(), "userType": "external", "entrypoint": "cli"}
        row |= {
            "cwd": "/home/ann/project",
            "sessionId": self.session,
            "version": "2.1.358",
            "gitBranch": "main",
        }
        self.rows.append(row | ({"agentId": self.id[:8]} if self.parent else {}))


class Codex(Agent):
    """Every other session is from before Codex wrote a record for each call, and has only the repeated events."""

    def __init__(self, corpus: Corpus, parent: Agent | None = None) -> None:
        super().__init__(corpus, parent)
        began = self.now()
        name = f"{began[:10].replace('-', '/')}/rollout-{began[:19].replace(':', '-')}-{self.id}.jsonl"
        self.path = corpus.home / ".codex/sessions" / name
        self.has_records = corpus.chance(0.5)
        self.ordinal = 0
        self.turn_id = ""
        self.total: Counter[str] = Counter()
        self.count: Row | None = None
        source = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}} if parent else "cli"
        meta = {"id": self.id, "timestamp": began, "cwd": "/home/ann/project", "cli_version": "0.177.3"}
        self._row("session_meta", **meta, source=source, base_instructions={"text": _prose()[:12_000]})
        self._message("developer", _prose()[12_000:16_000])
        self._message("user", "<environment_context>/home/ann/project</environment_context>")

    def ask(self, text: str) -> None:
        self.turn_id = self.corpus.uuid()
        self._row("event_msg", type="task_started", turn_id=self.turn_id, model_context_window=258_400)
        policy = {"approval_policy": "on-request", "sandbox_policy": {"type": "workspace-write"}}
        self._row("turn_context", turn_id=self.turn_id, cwd="/home/ann/project", model="gpt-5.4", **policy)
        self._message("user", text)
        self._row("event_msg", type="user_message", message=text, images=[])

    def use_tool(self) -> None:
        corpus, call_id = self.corpus, self.corpus.id("call")
        self._think()
        if corpus.chance(0.2):
            patch = corpus.code(900, 1)
            self._row(
                "response_item", type="custom_tool_call", call_id=call_id, name="apply_patch", input=patch
            )
            self._bill()
            self._row("event_msg", type="patch_apply_end", call_id=call_id, changes={"module.py": patch})
            self._row("response_item", type="custom_tool_call_output", call_id=call_id, output="Done.")
            return
        command, output = corpus.code(80, 0.8), corpus.code(1500)[:40_000]
        arguments = orjson.dumps({"cmd": command, "yield_time_ms": 30_000}).decode()
        self._row(
            "response_item", type="function_call", name="exec_command", arguments=arguments, call_id=call_id
        )
        self._bill()
        self._row(
            "event_msg", type="exec_command_end", call_id=call_id, command=[command], aggregated_output=output
        )
        self._row("response_item", type="function_call_output", call_id=call_id, output=output)

    def answer(self, text: str) -> None:
        self._think()
        self._row("event_msg", type="agent_message", message=text)
        self._message("assistant", text)
        self._bill()
        self._row("event_msg", type="task_complete", turn_id=self.turn_id, last_agent_message=text)

    def compact(self, summary: str) -> None:
        self._row("compacted", message=summary)

    def _think(self) -> None:
        """The last count comes again whenever the rate limits are told."""
        corpus, thought = self.corpus, self.corpus.words(120)
        self._count()
        if corpus.chance(0.7):
            self._row("event_msg", type="agent_reasoning", text=thought)
            summary, sealed = [{"type": "summary_text", "text": thought}], corpus.noise(corpus.size(900, 0.7))
            self._row("response_item", type="reasoning", summary=summary, encrypted_content=sealed)

    def _bill(self) -> None:
        cached, new, output = self.call()
        self.corpus.tokens.update(input=new)
        usage = {"input_tokens": cached + new, "cached_input_tokens": cached, "output_tokens": output}
        usage |= {"reasoning_output_tokens": output // 2, "total_tokens": cached + new + output}
        self.total.update(usage)
        total = dict(self.total)
        if self.has_records:
            ids = {"thread_id": self.id, "turn_id": self.turn_id, "response_id": self.corpus.id("resp")}
            self._row(
                "token_usage_record", **ids, usage=usage, turn_token_usage=usage, thread_token_usage=total
            )
        self.count = {"total_token_usage": total, "last_token_usage": usage, "model_context_window": 258_400}
        self._count()

    def _count(self) -> None:
        limit = {"used_percent": 12.0, "window_minutes": 300, "resets_at": self.clock // 1000}
        self._row(
            "event_msg",
            type="token_count",
            info=self.count,
            rate_limits={"primary": limit, "secondary": limit},
        )

    def _message(self, role: str, text: str) -> None:
        content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
        self._row("response_item", type="message", id=self.corpus.id("msg"), role=role, content=content)

    def _row(self, kind: str, **payload: object) -> None:
        self.rows.append({"timestamp": self.now(), "ordinal": self.ordinal, "type": kind, "payload": payload})
        self.ordinal += 1
