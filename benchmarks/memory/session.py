"""Plays the script through a native session of Respool, and looks facts up with its history tools."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from respool import Client
from tests.scripted import Call, Failure, Provider, Reply, Request
from tests.scripted.usage import prompt_tokens

from .. import servers
from ..servers import BenchmarkError
from .model import Message, Model
from .script import TIMES, Fact, Script, Turn

# The late facts take about this many compactions to plant, and should go through at least one more.
_LATE_BY = 3
_CHECKPOINTS_OF_A_TURN = 5


class Stage(Provider):
    """The session's provider. It answers turns from `replies`, and hands requests for a summary to `model`."""

    def __init__(self, model: Model, window: int) -> None:
        super().__init__(window=window)
        self.model: Model | None = model
        self.replies: deque[Reply] = deque()
        self.failure: BenchmarkError | None = None

    def respond(self, request: Request) -> Reply | Failure:
        if "tools" in request.body:
            return self.replies.popleft()
        if self.model is None:
            return Reply("Nothing of note.")
        limit = request.body.get("max_tokens") or request.body["max_completion_tokens"]
        try:
            answer = self.model.answer(request.messages, limit)  # it may block: nothing else is waiting
        except BenchmarkError as error:
            self.failure = error
            return Failure(400, str(error))
        return Reply(answer.text, finish="length" if answer.is_cut_off else "stop")


class Session:
    """A session of the built-in agent. `turns` holds each turn as the script has it."""

    def __init__(self, client: Client, stage: Stage, workspace: Path) -> None:
        self._client, self._stage, self._workspace = client, stage, workspace
        self._id = client.create_session(workspace=str(workspace), approval="auto").id
        self.turns: list[list[Message]] = []
        self._methods: dict[str, str] = {}

    @property
    def compactions(self) -> Counter[str]:
        """How many there were of each method."""
        return Counter(self._methods.values())

    def play(self, script: Script, compactions: int) -> None:
        """Until there have been that many, and every fact is planted."""
        ordinary = script.ordinary_turns()
        for time, after in zip(TIMES, (0, compactions // 2 - 1, compactions - _LATE_BY), strict=True):
            while self.compactions.total() < after:
                self._take(next(ordinary))
            for fact in script.facts:
                if fact.time == time:
                    self._take(script.turn_with(fact))
                    self._take(next(ordinary))
        while self.compactions.total() < compactions:
            self._take(next(ordinary))

    def context(self) -> list[Message]:
        """What the model was last sent, without the instructions, and its answer."""
        return [*self._stage.requests[-1].messages[1:], self.turns[-1][-1]]

    def fixed_tokens(self) -> int:
        """Those of the instructions and the tools."""
        return self._stage.requests[0].input_tokens - tokens_of(self.turns[0][:1])

    def look_up(self, fact: Fact) -> str:
        """Search for the words of its topic, and read the oldest match. Do this last: it adds to the session."""
        self._stage.model = None  # no summary is scored from here on
        matches = self._result_of(Call("history_search", {"query": fact.topic}))
        ids = re.findall(r"^(e\d+) \(", matches, re.MULTILINE)
        return f"{matches}\n{self._result_of(Call('history_read', {'id': ids[-1]}))}" if ids else matches

    def _result_of(self, call: Call) -> str:
        return self._run(Turn("Look it up.", "Done.", call))[-1]["content"]

    def _take(self, turn: Turn) -> None:
        self._run(turn)
        self.turns.append(turn.messages(f"call_{len(self.turns)}"))
        for checkpoint in self._client.list_checkpoints(self._id, limit=_CHECKPOINTS_OF_A_TURN).data:
            if compaction := checkpoint.to_json()["compaction"]:
                self._methods[checkpoint.id] = compaction["method"]

    def _run(self, turn: Turn) -> list[Message]:
        """The messages of its last request."""
        if turn.log:
            (self._workspace / "run.log").write_text(turn.log)
        if turn.call:
            call = Call(turn.call.name, turn.call.arguments, id=f"call_{len(self._stage.requests)}")
            self._stage.replies.append(Reply(calls=[call]))
        self._stage.replies.append(Reply(turn.answer))
        run = self._client.create_run(self._id, turn.question, wait=True)
        if self._stage.failure:
            raise self._stage.failure
        if run.status != "completed":
            raise BenchmarkError(f"A turn ended as {run.status}: {run.error}")
        return self._stage.requests[-1].messages


def tokens_of(messages: list[Message]) -> int:
    """As the stage counts them for Respool."""
    return prompt_tokens(Request("chat", {}, b"", {"messages": messages}), scale=1)


@contextmanager
def opened(model: Model, window: int) -> Iterator[Session]:
    with TemporaryDirectory() as folder, Stage(model, window) as stage:
        workspace = Path(folder, "project")
        workspace.mkdir()
        settings = {
            "RESPOOL_WORKSPACE_ROOTS": f'["{workspace}"]',
            # Scripted turns take no time, so one pause after a failed summary would outlast the session.
            "RESPOOL_COMPACTION__PAUSE_SECONDS": "0",
        }
        with (
            servers.respool(servers.Server(stage.url, 0), Path(folder, "data"), window, **settings) as server,
            Client(server.url, servers.TOKEN) as client,
        ):
            yield Session(client, stage, workspace)
