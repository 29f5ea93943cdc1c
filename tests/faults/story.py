"""Everything that a user can do, each beside what a plain model says must come of it."""

import re
import threading
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from tests.rewind.support import texts
from tests.scripted import Call, Failure, Reply
from tests.scripted.prose import prose
from tests.support.compacting import SUMMARY, extends, is_summary, refusals, turns
from tests.support.helpers import WEATHER, eventually
from tests.support.native import Run, Session, is_alive, pid_in, shell, write

WIRES = ("chat", "anthropic", "responses")
MARK = re.compile(r"mark-\d+")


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
        provider.respond = self._respond
        self.begin(None)

    def go_on(self):
        action = self.random.choices(list(ACTIONS), ACTIONS.values())[0]
        print(action.__name__)
        action(self, self.random.choice(self.lines))
        assert not self._steps
        for line in self.lines:
            self._check(line)
        self._check_bill()

    def begin(self, _):
        (folder := self.root / self._name("folder")).mkdir()
        self._add(Line(Session.create(self.server, folder), folder))

    def talk(self, line):
        self._end(line, self._start(line, Reply("ok", reasoning="Hm.")).wait(), "completed")

    def write_a_file(self, line):
        name, decision = self._name("file"), self.random.choice(["allow", "allow", "deny"])
        run = self._start(line, write(name, name), Reply("ok")).wait()
        if self.random.random() < 0.3:
            self.server.restart()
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

    def _add(self, line):
        line.places[line.session.checkpoints()[0]["id"]] = line.place
        self.lines = [*self.lines[-3:], line]

    def _respond(self, request):
        return Reply(SUMMARY) if is_summary(request) else self._steps.pop(0)

    def _start(self, line, *steps, **body):
        mark, self._steps = self._name("mark"), list(steps)
        line.place = replace(line.place, marks=(*line.place.marks, mark))
        return line.session.start(self._text(mark), **body)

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
        request = turns(self.provider)[-1]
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
        assert total["output_tokens"] == billed.output_tokens
        assert total["input_tokens"] + total["cache_read_tokens"] == billed.prompt_tokens

    def _marks_in(self, session):
        return tuple(MARK.match(entry["text"])[0] for entry in session.entries("user"))

    def _name(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def _text(self, mark):
        return f"{mark} {prose(self.random, self.random.choice([20, 20, 6000]))}"

    def _model(self):
        return f"by-{self.random.choice(WIRES)}/scripted"


ACTIONS = {
    **dict.fromkeys([Story.talk, Story.write_a_file, Story.rewind, Story.respond], 6),
    **dict.fromkeys([Story.flood, Story.fail, Story.speak_meanwhile, Story.compact, Story.change_model], 2),
    **dict.fromkeys([Story.cut_a_stream_short, Story.cut_a_tool_short, Story.stop_at_an_approval], 2),
    **dict.fromkeys([Story.fork, Story.clean_up], 2),
    **dict.fromkeys([Story.begin, Story.delete, Story.restart], 1),
}
