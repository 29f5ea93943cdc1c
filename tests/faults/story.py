"""Everything that a user can do, each beside what a plain model says must come of it."""

import re
import threading
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from tests.doors.clients import ChatClient, MessagesClient
from tests.recording.terminal import USAGE, FakePi
from tests.rewind.support import texts
from tests.scripted import Call, Failure, Reply
from tests.scripted.prose import prose
from tests.support.compacting import SUMMARY, extends, is_summary, refusals, turns
from tests.support.helpers import WEATHER, eventually
from tests.support.native import Run, Session, error_of, is_alive, pid_in, shell, write

WIRES = ("chat", "anthropic", "responses")
MARK = re.compile(r"mark-\d+")
MERGED = "Merged the fork"
# The model `down` never answers, so all that is asked of it goes to a fallback on the next wire.
FALLBACKS = {
    f"by-{wire}/down": {"fallbacks": [f"by-{WIRES[index - 1]}/scripted"]} for index, wire in enumerate(WIRES)
}


@dataclass(frozen=True)
class Place:
    """The marks of the inputs that lead here, and the names of the files."""

    marks: tuple[str, ...] = ()
    files: frozenset[str] = frozenset()


@dataclass
class Line:
    """A native session. `sent` is its last request, for as long as the next must extend that."""

    session: Session
    folder: Path
    place: Place = Place()
    places: dict[str, Place] = field(default_factory=dict)
    sent: object = None
    edits: int = 0


class Story:
    def __init__(self, server, provider, root, random):
        self.server, self.provider, self.root, self.random = server, provider, root, random
        self.lines, self.responses, self._numbers, self._steps = [], [], count(), []
        self.clients, self.erased, self.recorded_calls = [], set(), 0
        provider.respond = self._respond
        self.begin(None)

    def tell(self):
        """Every action as often as `ACTIONS` says, in any order."""
        actions = [action for action, times in ACTIONS.items() for _ in range(times)]
        for action in self.random.sample(actions, len(actions)):
            self._take(action)

    def _take(self, action):
        print(action.__name__)
        action(self, self.random.choice(self.lines))
        assert not self._steps
        for line in self.lines:
            self._check(line)
        self._check_bill()

    def begin(self, _):
        (folder := self.root / self._name("folder")).mkdir()
        self._add(Line(Session.create(self.server, folder, model=self._model()), folder))

    def talk(self, line):
        self._end(line, self._start(line, Reply("ok", reasoning="Hm.")).wait(), "completed")

    def write_a_file(self, line):
        name, decision = self._name("file"), self.random.choice(["allow", "allow", "deny"])
        run = self._start(line, write(name, name), Reply("ok")).wait()
        self._perhaps_restart()
        if decision == "allow":
            line.place = replace(line.place, files=line.place.files | {name})
        self._end(line, run.answer(decision), "completed")

    def flood(self, line):
        self._end(line, self._start(line, shell("seq 9000"), Reply("ok")).wait().answer(), "completed")

    def fail(self, line):
        fault = self.random.choice([Failure(500), replace(shell("touch never"), chunk=4, cut_after=2)])
        self._end(line, self._start(line, fault).wait(), "failed")

    def cut_a_stream_short(self, line):
        run = self._start(line, Reply("half an answer", chunk=4, stall_after=1))
        eventually(lambda: not self._steps)
        self._cut_short(line, run)

    def cut_a_tool_short(self, line):
        name, note = self._name("file"), self.root / self._name("pid")
        asked = self._start(
            line, shell(f"printf {name} > {name}; echo $$ > {note}; sleep 300", "true")
        ).wait()
        asked.post("/approvals", call_id=asked["pending_approvals"][0]["call_id"], decision="allow")
        pid, line.place = pid_in(note), replace(line.place, files=line.place.files | {name})
        self._cut_short(line, asked)
        assert not is_alive(pid)

    def stop_at_an_approval(self, line):
        self._end(line, self._start(line, shell("touch never")).wait().stop(), "stopped")

    def speak_meanwhile(self, line):
        gate = threading.Event()
        first = self._start(line, Reply("first", gate=gate))
        eventually(lambda: not self._steps)
        second = self._start(line, Reply("second"), mode=self.random.choice(["steer", "queue"]))
        gate.set()
        assert first.wait()["status"] == "completed"
        self._end(line, second.wait(), "completed")

    def compact(self, line):
        done = line.session.do("/compact")
        assert done["tokens_after"] <= done["tokens_before"]
        if done["checkpoint_id"]:
            line.places[done["checkpoint_id"]] = line.place

    def rewind(self, line):
        checkpoint_id, target = self.random.choice(list(line.places.items()))
        scope = self.random.choice(["both", "both", "conversation", "files"])
        line.places[line.session.rewind(checkpoint_id, scope=scope)["undo_checkpoint_id"]] = now = line.place
        line.place = Place(
            (now if scope == "files" else target).marks, (now if scope == "conversation" else target).files
        )
        line.sent = None

    def fork(self, line):
        checkpoint_id, place = self.random.choice(list(line.places.items()))
        folder = self.root / self._name("folder")
        made = line.session.do("/fork", checkpoint_id=checkpoint_id, workspace=str(folder))
        self._add(Line(Session(self.server, made), folder, place, {checkpoint_id: place}))

    def change_model(self, line):
        assert self.server.http.patch(line.session.path, json={"model": self._model()}).status_code == 200
        line.sent = None

    def delete(self, line):
        gone = {checkpoint["id"] for checkpoint in line.session.checkpoints()}
        assert self.server.http.delete(line.session.path).status_code == 200
        self.lines.remove(line)
        for other in self.lines:
            other.places = {name: place for name, place in other.places.items() if name not in gone}
        if not self.lines:
            self.begin(None)

    def clean_up(self, _):
        self.server.do("/api/gc")

    def restart(self, _):
        self.server.restart()

    def respond(self, _):
        """A response that goes on from any earlier one, with or without the output that it asked for."""
        parent, marks = self.random.choice(self.responses[-4:] or [(None, ())])
        mark, calls = self._name("mark"), [Call("weather", {"city": "Oslo"})] * self.random.randint(0, 2)
        outputs = parent.outputs(*["rain"] * self.random.randint(0, 2)) if parent else []
        self._steps = [Reply("ok", calls)]
        said = [*outputs, {"role": "user", "content": self._text(mark)}]
        answer = self.server.ask(said, parent, tools=[WEATHER], model=self._model(), stream=bool(calls))
        assert answer["status"] == "completed"
        self._check_request((*marks, mark))
        assert self._marks_in(Session(self.server, {"id": answer.session})) == (*marks, mark)
        self.responses.append((answer, (*marks, mark)))

    def resend(self, _):
        """A Chat or Messages client begins, goes on, or goes back to an earlier turn. It sends all of its history."""
        if not self.clients or self.random.random() < 0.15:
            self.clients.append(self.random.choice([ChatClient, MessagesClient])(self.server))
        client = self.random.choice(self.clients[-3:])
        if self.random.random() < 0.3:
            client = client.copy(2 * self.random.randint(0, len(client.history) // 2))
            self.clients.append(client)
        client.fields["model"], self._steps = self._model(), [Reply(self._name("answer"))]
        said = client.say(self._text(self._name("mark")), stream=self.random.random() < 0.5)
        marks = tuple(MARK.findall(str(client.history)))
        self._check_request(marks)
        assert self._marks_in(Session(self.server, {"id": said.session})) == marks

    def merge(self, line):
        """A fork writes a file in a worktree, and perhaps its parent writes one meanwhile."""
        made = line.session.do("/fork", worktree=True)
        fork = Line(Session(self.server, made), Path(made["workspace"]), line.place)
        self.server.http.patch(fork.session.path, json={"title": "Apart"})  # or the merge would quote a mark
        parted = line.place
        for writer in [fork, line][: self.random.randint(1, 2)]:
            self.write_a_file(writer)
        merged = fork.session.do("/merge")
        if merged["undo_checkpoint_id"]:
            line.places[merged["undo_checkpoint_id"]] = line.place
        line.place = replace(line.place, files=line.place.files | (fork.place.files - parted.files))
        assert self.server.http.delete(fork.session.path).status_code == 200

    def erase(self, line):
        """The secret of one input. No model may ever see it again."""
        inputs = self._inputs_of(line.session)
        if inputs:
            entry = self.random.choice(inputs)
            secret = _secret_of(MARK.match(entry["text"])[0])
            self.server.do(f"/api/entries/{entry['id']}/erase", text=secret)
            assert not self.server.get("/api/search", q=secret)["data"]
            self.erased.add(secret)
            for each in self.lines:
                each.sent = None

    def run_out_of_budget(self, line):
        self.talk(line)
        self.server.do("/api/budgets", name="spent", workspace=str(line.folder), max_tokens=1)
        self._perhaps_restart()
        assert error_of(line.session.post("/runs", input="Refused.")) == (429, "insufficient_quota")
        assert self.server.http.delete("/api/budgets/spent").status_code == 200

    def fire_a_schedule(self, line):
        wanted = {"cron": "@yearly", "paused": True, "session_id": line.session.id}
        made = self.server.do("/api/schedules", input=self._input(line, Reply("ok")), **wanted)
        path = f"/api/schedules/{made['id']}"
        self._perhaps_restart()
        run = Run(self.server, {"id": self.server.do(f"{path}/run")["run_id"]})
        self._end(line, run.wait(), "completed")
        assert [each["outcome"] for each in self.server.get(f"{path}/firings")["data"]] == ["completed"]

    def come_from_a_chat(self, line):
        """As a bridge does, which sends a message again if it is not sure that it has arrived."""
        to = {"bridge": "telegram", "kind": "direct", "chat": "7", "reply_to": self._name("message")}
        run = self._start(line, Reply("for the chat"), deliver=to).wait()
        self._perhaps_restart()
        assert line.session.start("Again.", deliver=to)["id"] == run["id"]
        self._end(line, run, "completed")
        (delivery,) = self.server.get("/api/deliveries", bridge="telegram")["data"]
        assert self.server.get(f"/api/deliveries/{delivery['id']}")["text"] == "for the chat"
        assert self.server.http.delete(f"/api/deliveries/{delivery['id']}").status_code == 200

    def record(self, line):
        """An agent in its own terminal takes two turns in the same folder, and both are undone."""
        agent, names = (
            FakePi(self.server, line.folder, self._name("agent")),
            [self._name("file") for _ in range(2)],
        )
        try:
            for name in names:
                self._perhaps_restart()
                agent.turn(f"printf {name} > {name}")
        finally:
            agent.die()
        self.recorded_calls += 2 * len(names)
        assert texts(line.folder).keys() == {*line.place.files, *names}
        agent.session.rewind(agent.session.checkpoints()[0]["id"], scope="files")

    def _perhaps_restart(self):
        if self.random.random() < 0.3:
            self.server.restart()

    def _add(self, line):
        line.places[line.session.checkpoints()[0]["id"]] = line.place
        self.lines = [*self.lines[-3:], line]

    def _respond(self, request):
        if request.body["model"] == "down":
            return Failure(500)
        return Reply(SUMMARY) if is_summary(request) else self._steps.pop(0)

    def _start(self, line, *steps, **body):
        return line.session.start(self._input(line, *steps), **body)

    def _input(self, line, *steps):
        """The text of the line's next input, which the model will answer with `steps`."""
        mark, self._steps = self._name("mark"), list(steps)
        line.place = replace(line.place, marks=(*line.place.marks, mark))
        return self._text(mark)

    def _cut_short(self, line, run):
        if self.random.random() < 0.3:
            self.server.restart()
            self._end(line, run.now(), "interrupted")
        else:
            self._end(line, run.stop(), "stopped")

    def _end(self, line, run: Run, status):
        assert run["status"] == status, run["error"]
        line.places[run["checkpoint_id"]] = line.place
        request = self._check_request(line.place.marks)
        edits = sum(entry["kind"] in ("compaction", "mask") for entry in line.session.entries())
        if line.sent and edits == line.edits and request.wire != "anthropic":  # whose cache marks move on
            assert extends(request, line.sent)
        line.sent, line.edits = request, edits

    def _check_request(self, marks):
        """The model sees the newest input, nothing from another branch, and all of it unless it was summarised."""
        request = [each for each in turns(self.provider) if each.body["model"] != "down"][-1]
        assert not [secret for secret in self.erased if secret in request.text]
        seen = MARK.findall(request.text)
        assert seen == [mark for mark in marks if mark in seen or SUMMARY not in request.text]
        assert seen[-1] == marks[-1]
        return request

    def _check(self, line):
        assert self._marks_in(line.session) == line.place.marks
        assert texts(line.folder) == {name: name for name in line.place.files}
        entries = line.session.entries()
        calls = [call["call_id"] for entry in entries for call in entry.get("calls") or ()]
        assert calls == [entry["call_id"] for entry in entries if entry["kind"] == "tool_result"]

    def _check_bill(self):
        assert not refusals(self.provider)
        total, billed = self.server.usage(), self.provider.billed
        read = total["input_tokens"] + total["cache_read_tokens"]
        assert total["output_tokens"] == billed.output_tokens + self.recorded_calls * USAGE["output"]
        assert read == billed.prompt_tokens + self.recorded_calls * USAGE["input"]

    def _inputs_of(self, session):
        """Without what the server tells the model of a merge."""
        return [entry for entry in session.entries("user") if not entry["text"].startswith(MERGED)]

    def _marks_in(self, session):
        return tuple(MARK.match(entry["text"])[0] for entry in self._inputs_of(session))

    def _name(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def _text(self, mark):
        return f"{mark} {_secret_of(mark)} {prose(self.random, self.random.choice([20, 20, 6000]))}"

    def _model(self):
        return f"by-{self.random.choice(WIRES)}/{self.random.choice(['scripted', 'scripted', 'down'])}"


def _secret_of(mark):
    return f"pin{mark.removeprefix('mark-')}nip"


ACTIONS = {
    **dict.fromkeys([Story.talk, Story.write_a_file, Story.rewind, Story.respond, Story.resend], 6),
    **dict.fromkeys([Story.flood, Story.fail, Story.speak_meanwhile, Story.compact, Story.change_model], 2),
    **dict.fromkeys([Story.cut_a_stream_short, Story.cut_a_tool_short, Story.stop_at_an_approval], 2),
    **dict.fromkeys([Story.fork, Story.clean_up, Story.merge, Story.erase], 2),
    **dict.fromkeys(
        [Story.run_out_of_budget, Story.fire_a_schedule, Story.come_from_a_chat, Story.record], 1
    ),
    **dict.fromkeys([Story.begin, Story.delete, Story.restart], 1),
}
