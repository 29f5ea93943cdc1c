"""The operations that faults are put into. Each says how it is set up and done, and what must hold after a fault."""

import json

from tests.compatibility.kept import KEPT, SETTINGS, as_far_as, unpacked
from tests.rewind.support import fill, repository, state_of, work_tree
from tests.scripted import Reply
from tests.scripted.prose import prose
from tests.support.compacting import SUMMARY, is_summary
from tests.support.helpers import eventually, user
from tests.support.native import Session, shell, write

SECRET = "hunter2hunter2"
# It has every kind of move: a file that changes, comes or goes, a folder, a link and a mode.
CHANGES = "echo new > changed; rm gone; mkdir -p a/b; seq 3000 > a/b/made; ln -s changed link; chmod +x run"
FILES = {"changed": "old\n", "gone": "gone\n", "run": "true\n", "same": "same\n"}
NOT_PUT_BACK = "could not be put back yet"
# Of the operations that a fault has prevented, so many are then done again.
SHARE_REPEATED = 0.25


def respond(request):
    """The model. It carries out an input that begins with `$` or `>`."""
    if is_summary(request):
        return Reply(SUMMARY)
    last = request.messages[-1]
    order = last["content"] if last["role"] == "user" else ""
    if order[:1] == "$":
        return shell(order[1:])
    return write(*order[1:].split(" ", 1)) if order[:1] == ">" else Reply("ok")


class Refused(Exception):
    """The server has said that it could not do the operation."""


def accepted(reply):
    """A failing disk is never a 500."""
    if reply.status_code in (409, 503):
        raise Refused(reply.text)
    assert reply.status_code == 200, reply.text
    return reply.json()


def _differences(view, *allowed):
    def parts(view):
        files = view.get("files", {})
        return {repr(part)[-200:] for part in (view | {"files": None} | files).items()}

    return "; or ".join(f"it differs in {sorted(parts(view) ^ parts(each))}" for each in allowed)


class Operation:
    """After a fault, `view` is as it was before or after an undisturbed run. Once acknowledged, it is as after."""

    settings = SETTINGS | {"tools": {}}
    # Whether its writes are those of the server's start.
    is_start = False

    def __init__(self, root, random):
        self.root, self.random, self.folder = root, random, root / "project"

    def lay_out(self):
        """What is there before the first server starts."""
        fill(self.folder, FILES)

    def prepare(self, server):
        self.session = Session.create(server, self.folder, approval="auto")
        self.say(f"Hello. {self.words()}")

    def act(self, server, heard):
        """Raises `Refused`, or returns once all is acknowledged. `heard` takes what is acknowledged before that."""
        raise NotImplementedError

    def view(self, server):
        entries = [(each["kind"], each.get("text")) for each in self.session.entries()]
        return {"entries": entries, "files": work_tree(self.folder)}

    def check(self, server, heard, before, after):
        if NOT_PUT_BACK in heard.get("refusal", ""):
            self.say("This turn puts the files back.")
            view = self.view(server)
            assert view | {"entries": view["entries"][:-2]} == before, _differences(view, before)
            return
        view = self.view(server)
        assert view in ([after] if "done" in heard else [before, after]), _differences(view, before, after)
        if view != after and self.random.random() < SHARE_REPEATED:
            self.act(server, {})
            assert self.view(server) == after

    def go_on(self, server):
        self.say("And on.")

    def say(self, text, session=None):
        run = (session or self.session).say(text)
        assert run["status"] == "completed", run
        return run

    def words(self):
        return prose(self.random, self.random.choice([30, 600, 4000]))


class Response(Operation):
    """A turn of a chain, under a budget. Its entries and its charge are stored together."""

    def prepare(self, server):
        server.do("/api/budgets", name="all", user="*", max_usd="5")
        self.first, self.input = server.ask(self.words(), user="ann"), self.words()
        self.session = Session(server, {"id": self.first.session})

    def act(self, server, heard):
        answer = accepted(server.post(input=self.input, previous_response_id=self.first["id"], user="ann"))
        if answer["status"] != "completed":
            raise Refused(answer["error"])

    def check(self, server, heard, before, after):
        eventually(lambda: not self.session.get()["active_run_id"])
        view = self.view(server)
        assert view in ([after] if "done" in heard else [before, after]), _differences(view, before, after)
        assert server.usage()["calls"] in ([2] if view == after else [1, 2])

    def go_on(self, server):
        assert server.ask("And on.", self.first, user="ann")["status"] == "completed"


class ResentHistory(Response):
    """A turn through Chat Completions or Messages."""

    def prepare(self, server):
        self.door, self.history = self.random.choice(["chat/completions", "messages"]), [user(self.words())]
        self.session = Session(server, {"id": self.send(server, self.history).headers["x-session-id"]})
        self.history += [{"role": "assistant", "content": "ok"}, user(self.words())]

    def send(self, server, messages):
        return server.http.post(
            f"/v1/{self.door}", json={"model": "scripted", "max_tokens": 99, "messages": messages}
        )

    def act(self, server, heard):
        accepted(self.send(server, self.history))

    def go_on(self, server):
        reply = self.send(server, [*self.history, {"role": "assistant", "content": "ok"}, user("And on.")])
        assert (reply.status_code, reply.headers["x-session-id"]) == (200, self.session.id), reply.text


class Run(Operation):
    """A native turn that writes a file. It is stored step by step, so it may end after any of them."""

    def prepare(self, server):
        super().prepare(server)
        self.input = f">{self.random.choice(['changed', 'made'])} {self.words()}"
        self.start = self.session.checkpoints()[-1]["id"]

    def act(self, server, heard):
        heard["run"] = accepted(self.session.post("/runs", input=self.input))["id"]
        run = server.get(f"/api/runs/{heard['run']}", wait=True)
        if run["status"] != "completed" or self.session.outcomes()[-1] != "ok":
            raise Refused(run["error"])

    def check(self, server, heard, before, after):
        # A run says that it has failed at once, and holds its session until that can be stored.
        eventually(lambda: not self.session.get()["active_run_id"])
        runs = self.session.get("/runs")["data"][:-1]
        runs = [server.get(f"/api/runs/{run['id']}", wait=True) for run in runs]
        assert len(runs) <= 1
        if "run" in heard:
            assert [run["id"] for run in runs] == [heard["run"]]
        if "done" in heard:
            assert (runs[0]["status"], self.view(server)) == ("completed", after)
        assert not [run for run in runs if run["status"] == "running"]
        entries, files = self.session.entries(), work_tree(self.folder)
        results = [each for each in entries if each["kind"] == "tool_result"]
        calls = [call["call_id"] for each in entries for call in each.get("calls") or ()]
        assert calls == [each["call_id"] for each in results]
        outcome = results[0]["outcome"] if results else "not_started"
        if outcome == "error":  # the disk may also have refused to remove the draft, which a rewind then does
            files = {name: state for name, state in files.items() if not name.endswith(".tmp")}
        allowed = {"ok": [after], "not_started": [before]}.get(outcome, [before, after])
        assert files in [each["files"] for each in allowed], (outcome, files)
        warnings = [warning["code"] for run in runs for warning in run["warnings"]]
        if work_tree(self.folder) != before["files"] and "snapshot_failed" not in warnings:
            self.session.rewind(self.start, on_conflict="overwrite")
            assert self.view(server) == before


class Compaction(Operation):
    def prepare(self, server):
        super().prepare(server)
        for _ in range(3):
            self.say(prose(self.random, 4000))

    def act(self, server, heard):
        accepted(self.session.post("/compact"))

    def view(self, server):
        return super().view(server) | {"tokens": self.session.get("/context")["tokens"]}


class Rewind(Operation):
    def prepare(self, server):
        super().prepare(server)
        ends = [self.session.checkpoints()[-1]["id"], self.say(f"${CHANGES}")["checkpoint_id"]]
        self.random.shuffle(ends)
        self.session.rewind(ends[0])
        self.target = ends[1]

    def act(self, server, heard):
        accepted(self.session.post("/rewind", checkpoint_id=self.target))


class Merge(Operation):
    def lay_out(self):
        repository(self.folder, FILES)

    def prepare(self, server):
        super().prepare(server)
        self.fork = Session(server, self.session.do("/fork", worktree=True))
        self.say(f"${CHANGES}", self.fork)
        self.say(f">own {self.words()}")

    def act(self, server, heard):
        accepted(self.fork.post("/merge"))


class Erasure(Operation):
    """Of a string that is in a title and in the entries of two sessions."""

    def prepare(self, server):
        self.session = Session.create(server)
        self.say(f"It is {SECRET}. {self.words()}")
        self.fork = Session(server, self.session.do("/fork"))
        self.say(f"{self.words()} Still {SECRET}.", self.fork)
        self.entry = self.session.entries()[0]["id"]

    def act(self, server, heard):
        answer = accepted(server.http.post(f"/api/entries/{self.entry}/erase", json={"text": SECRET}))
        if not {"log", "page_remnants"} & {each["kind"] for each in answer["unreachable"]}:
            heard["overwritten"] = True

    def view(self, server):
        texts = [each["text"] for each in self.fork.entries()]
        return {
            "texts": texts,
            "title": self.session.get()["title"],
            "hits": len(server.get("/api/search", q=SECRET)["data"]),
        }

    def check(self, server, heard, before, after):
        super().check(server, heard, before, after)
        if "overwritten" in heard:
            files = state_of(server.data)
            assert not [name for name, (_, content) in files.items() if SECRET.encode() in (content or b"")]


class Migration(Operation):
    """The start of a server on a folder of the first released format."""

    settings, is_start = SETTINGS, True

    def lay_out(self):
        fill(self.root / "data", {"respool.db": unpacked(KEPT / "6/respool.db")})
        (self.root / "data").chmod(0o700)
        self.facts = json.loads(unpacked(KEPT / "6/facts.json"))

    def act(self, server, heard):
        """Starting was all."""

    def view(self, server):
        return None

    def check(self, server, heard, before, after):
        """Doctor reads every entry and blob, so a few of the answers are enough."""
        for path, old in self.random.sample(sorted(self.facts["answers"].items()), 4):
            if old.get("status") != "waiting":
                assert as_far_as(server.http.get(path).json(), old) == old, path

    def go_on(self, server):
        assert server.ask("And on.", {"id": self.facts["response"]})["status"] == "completed"


OPERATIONS = {
    "response": Response,
    "resent": ResentHistory,
    "run": Run,
    "compaction": Compaction,
    "rewind": Rewind,
    "merge": Merge,
    "erasure": Erasure,
    "migration": Migration,
}
