"""Clients that keep a server busy through any outage, and remember what it acknowledged."""

import secrets
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import httpx2

from respool.store.folder import address_in
from tests.recording.terminal import FakePi, now
from tests.rewind.support import fill, texts
from tests.scripted import Failure, Reply
from tests.support.compacting import SUMMARY, is_summary
from tests.support.conformance import read_events
from tests.support.helpers import contents, eventually, user
from tests.support.native import shell, write
from tests.support.server import TOKEN

PATIENCE_SECONDS = 60
TURNS_A_SESSION = 12
UNFINISHED = ("queued", "running", "waiting")
CONFIG = '[models.down]\nfallbacks = ["scripted"]\n'


def fingerprint(history):
    return f"{zlib.crc32(repr(history).encode()):08x}"


def respond(request):
    """The model. It is a little slow, so that a fault often finds an answer under way."""
    last = request.messages[-1]
    if request.body["model"] == "down":
        return Failure(500)
    if is_summary(request):
        reply = Reply(SUMMARY)
    elif not request.body.get("tools"):
        reply = Reply(fingerprint(contents(request)))
    elif last["role"] == "tool" or last["content"].startswith("remind"):
        reply = Reply("done")
    else:
        tool, name = last["content"].split()[:2]
        reply = write(name, name) if tool == "write" else shell(f"printf {name} > {name}")
    return replace(reply, chunk=16, delay=0.003)


class Client:
    """It sends a request again until it is answered, as a careful program would."""

    def __init__(self, server, root, seed):
        self.server, self.root, self.random = server, root, Random(seed)
        self.acknowledged, self.sessions = 0, []
        self.http = httpx2.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False)

    def send(self, method, path, body=None, *, also=()):
        key, deadline = {"Idempotency-Key": secrets.token_hex(8)}, time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                reply = self.http.request(method, self.server.url + path, json=body, headers=key)
            except httpx2.TransportError as error:
                reply = error
            else:
                if reply.status_code != 503:
                    assert reply.status_code in (200, *also), (path, reply.text)
                    return reply
            time.sleep(0.05)
        raise AssertionError(f"{method} {path} is wedged: {getattr(reply, 'text', reply)}")

    def get(self, path):
        return self.send("GET", path).json()

    def post(self, path, **body):
        return self.send("POST", path, body).json()

    def ending_of(self, run):
        while (run := self.get(f"/api/runs/{run['id']}?wait=true"))["status"] in UNFINISHED:
            self.send("POST", f"/api/runs/{run['id']}/resume", {}, also=[409])
        return run["status"]

    def work(self, done, *, deletes):
        with self.http:
            while not done.is_set():
                session = self.begin()
                while len(session["turns"]) < TURNS_A_SESSION and not done.is_set():
                    self.turn(session)
                self.check(session)
                if not deletes:
                    self.sessions.append(session)
                elif session["path"]:
                    self.send("DELETE", session["path"], also=[404])
            for session in self.sessions:
                self.check(session)


class Chatter(Client):
    """Holds chains of responses. Each answer shows which history the model was sent."""

    def begin(self):
        return {"turns": [], "history": [], "path": None}

    def turn(self, chain):
        said, streams = secrets.token_hex(self.random.choice([8, 800])), self.random.random() < 0.5
        parent = chain["turns"][-1]["id"] if chain["turns"] else None
        reply = self.send(
            "POST", "/v1/responses", {"input": said, "previous_response_id": parent, "stream": streams}
        )
        response = read_events(reply.text)[-1]["response"] if streams else reply.json()
        chain["path"] = f"/api/sessions/{reply.headers['x-session-id']}"
        if response["status"] == "completed":
            answer = response["output"][0]["content"][0]["text"]
            assert answer == fingerprint([*chain["history"], said])
            chain["history"] += [said, answer]
            chain["turns"].append(response)
            self.acknowledged += 1

    def check(self, chain):
        for response in chain["turns"]:
            assert self.get(f"/v1/responses/{response['id']}")["output"] == response["output"]


class Resender(Client):
    """Sends its whole history through Chat Completions or Messages, under a budget. Only a fallback can answer it."""

    def begin(self):
        door, name = self.random.choice(["/v1/chat/completions", "/v1/messages"]), secrets.token_hex(8)
        self.post("/api/budgets", name=name, user=name, max_tokens=10**9)
        whose = {"user": name} if "chat" in door else {"metadata": {"user_id": name}}
        return {"turns": [], "history": [], "door": door, "user": name, "whose": whose, "path": None}

    def turn(self, chat):
        history = [*chat["history"], user(secrets.token_hex(self.random.choice([8, 800])))]
        body = {"model": "down", "max_tokens": 100, "messages": history} | chat["whose"]
        reply = self.send("POST", chat["door"], body)
        answer = fingerprint([each["content"] for each in history])
        assert answer in reply.text
        chat["history"] = [*history, {"role": "assistant", "content": answer}]
        chat["path"] = f"/api/sessions/{reply.headers['x-session-id']}"
        chat["turns"].append(chat["path"])
        self.acknowledged += 1

    def check(self, chat):
        assert set(chat["turns"]) <= {chat["path"]}
        if chat["turns"]:
            entries = self.get(f"{chat['path']}/entries?limit=5000")["data"]
            assert [each["text"] for each in entries] == [each["content"] for each in chat["history"]]
            billed = self.get(f"/api/usage?user={chat['user']}")["total"]
            tokens = sum(
                billed[f"{kind}_tokens"] for kind in ("input", "cache_read", "cache_write", "output")
            )
            assert self.get(f"/api/budgets/{chat['user']}")["spent_tokens"] == tokens > 0


class Planner(Client):
    """Makes schedules for the next moment. Each must fire once."""

    def begin(self):
        return {"turns": [], "path": f"/api/sessions/{self.post('/api/sessions')['id']}"}

    def turn(self, session):
        at, said = (
            datetime.now(UTC) + timedelta(seconds=self.random.random()),
            f"remind {secrets.token_hex(8)}",
        )
        wanted = {"input": said, "at": at.isoformat(), "session_id": session["path"].rpartition("/")[2]}
        made = self.send("POST", "/api/schedules", wanted, also=[400]).json()
        if "error" in made:
            assert made["error"]["code"] == "time_in_past"  # the server was away for that long
            return
        self.acknowledged += 1
        firings = f"/api/schedules/{made['id']}/firings"
        (firing,) = eventually(lambda: self.get(firings)["data"])
        self.ending_of({"id": firing["run_id"]})
        session["turns"].append((said, firings))

    def check(self, session):
        entries = self.get(f"{session['path']}/entries?limit=5000")["data"]
        assert [each["text"] for each in entries if each["kind"] == "user"] == [
            said for said, _ in session["turns"]
        ]
        assert all(len(self.get(firings)["data"]) == 1 for _, firings in session["turns"])


class RecordedAgent(FakePi):
    """Like a real hook, its report is tried once, and the agent goes on whatever comes of it."""

    def report(self, event):
        body = self.event(event) | {"agent": "pi", "at": now(), "deadline": now() + 60_000}
        address = address_in(self.server.data)
        with suppress(httpx2.TransportError):
            if address:
                headers = {"Authorization": f"Bearer {address.secret}"}
                reply = self.http.post(f"{address.url}/api/recordings", json=body, headers=headers)
                assert reply.status_code in (200, 401, 503), reply.text
                return reply.json().get("session_id")
        return None


class Recorded(Client):
    """An agent in its own terminal. Each of its turns must be recorded once, also if no hook got through."""

    def begin(self):
        (folder := self.root / secrets.token_hex(8)).mkdir()
        agent = RecordedAgent(self.server, folder, folder.name)
        agent.http = self.http
        return {"turns": [], "agent": agent, "path": None}

    def turn(self, recording):
        agent, command = recording["agent"], f"touch {secrets.token_hex(8)}"
        agent.report("prompt")
        agent.unseen_turn(command)
        recording["turns"].append(command)
        self.acknowledged += bool(agent.report("stop"))
        time.sleep(0.05)  # an agent's turn takes a while

    def check(self, recording):
        def has_all():
            agent.report("stop")  # the last one may not have got through
            entries = self.get(f"{recording['path']}/entries?limit=5000")["data"]
            return [each["text"] for each in entries if each["kind"] == "user"] == recording["turns"]

        agent = recording["agent"]
        try:
            if recording["turns"]:
                recording["path"] = (
                    recording["path"] or f"/api/sessions/{eventually(lambda: agent.report('stop'))}"
                )
                eventually(has_all)
        finally:
            agent.die()


class Coder(Client):
    """Runs the built-in agent, which makes a file a turn. Now and then it also stops, compacts, erases,
    merges or rewinds.
    """

    def begin(self):
        (folder := self.root / secrets.token_hex(8)).mkdir()
        made = self.post("/api/sessions", workspace=str(folder), approval="auto")
        return {"turns": {}, "folder": folder, "path": f"/api/sessions/{made['id']}"}

    def turn(self, session):
        path, name, chance = session["path"], secrets.token_hex(8), self.random.random()
        said = f"{self.random.choice(['write', 'write', 'shell'])} {name} {secrets.token_hex(300)}"
        run = self.post(f"{path}/runs", input=said)
        self.acknowledged += 1
        if chance < 0.1:
            self.send("POST", f"/api/runs/{run['id']}/stop", {}, also=[409])
        session["turns"][run["id"]] = name, self.ending_of(run)
        if 0.1 < chance < 0.2:
            self.send("POST", f"{path}/compact", {}, also=[409])
        if 0.2 < chance < 0.25:
            self._erase(path, said.split()[2][:40])
        if 0.25 < chance < 0.3:
            self._merge_apart()
        if chance > 0.75:
            target = self.random.choice(self.get(f"{path}/checkpoints")["data"])["id"]
            self._rewind(path, {"checkpoint_id": target, "stop": True})
            self.check(session)

    def _erase(self, path, secret):
        entries = f"{path}/entries?limit=5000"
        last = self.get(entries)["data"][-1]["id"]
        eventually(
            lambda: self.send("POST", f"/api/entries/{last}/erase", {"text": secret}, also=[409]).is_success
        )
        assert secret not in self.send("GET", entries).text

    def _merge_apart(self):
        """Into a session of its own, which must get all of its fork's files, in one turn."""
        parent, files = self.begin(), {name: name for name in "abc"}
        fork = self.post(f"{parent['path']}/fork", worktree=True)
        fill(Path(fork["workspace"]), files)
        self.post(f"/api/sessions/{fork['id']}/merge")
        assert (texts(parent["folder"]), len(self.get(f"{parent['path']}/runs")["data"])) == (files, 1)
        for path in (f"/api/sessions/{fork['id']}", parent["path"]):
            self.send("DELETE", path, also=[404])

    def _rewind(self, path, wanted):
        """A file that was written between the last commit and a kill may be anybody's, so the server asks."""
        reply = self.send("POST", f"{path}/rewind", wanted, also=[409])
        if reply.status_code == 409:
            assert {each["reason"] for each in reply.json()["conflicts"]} == {"after_crash"}, reply.text
            self.send("POST", f"{path}/rewind", wanted | {"on_conflict": "overwrite"})

    def check(self, session):
        """A turn's file is there if it completed, and is not once the turn has been taken back."""
        runs = {run["id"]: run for run in self.get(f"{session['path']}/runs?limit=100")["data"]}
        entries = self.get(f"{session['path']}/entries?limit=5000")["data"]
        inputs = [entry["text"].split()[1] for entry in entries if entry["kind"] == "user"]
        files = texts(session["folder"])
        assert runs.keys() == session["turns"].keys()
        assert files.keys() <= set(inputs), (files.keys() - set(inputs), runs)
        for run_id, (name, status) in session["turns"].items():
            run = runs[run_id]
            assert run["status"] == status or run["status"] in UNFINISHED, (run, status)
            if status != "stopped":  # which withdraws a run that has not begun
                assert inputs.count(name) == (not run["rolled_back"]), run
            if status == "completed" and not run["rolled_back"]:
                assert files[name] == name


CLIENTS = (Chatter, Resender, Planner, Recorded, Coder, Coder)


class Load:
    def __init__(self, clients, working):
        self._clients, self._working = clients, working

    @property
    def acknowledged(self):
        return sum(client.acknowledged for client in self._clients)

    def raise_any_fault(self):
        for future in self._working:
            if future.done():
                future.result()

    def await_progress(self):
        """Until every client has been acknowledged once more."""
        wanted = {client: client.acknowledged + 1 for client in self._clients}
        deadline = time.monotonic() + PATIENCE_SECONDS
        while any(client.acknowledged < count for client, count in wanted.items()):
            self.raise_any_fault()
            assert time.monotonic() < deadline, "a client gets nowhere"
            time.sleep(0.01)


@contextmanager
def under_load(server, provider, root, *, deletes=False, kinds=CLIENTS):
    """At its end, all that was acknowledged is checked once more, and so is the store."""
    provider.respond = respond
    clients = [kind(server, root, seed) for seed, kind in enumerate(kinds)]
    done = threading.Event()
    with ThreadPoolExecutor(len(clients)) as pool:
        load = Load(clients, [pool.submit(client.work, done, deletes=deletes) for client in clients])
        try:
            load.await_progress()
            yield load
            load.await_progress()
        finally:
            done.set()
    load.raise_any_fault()
    assert not provider.refused
    assert server.do("/api/doctor")["ok"]
    assert not server.get("/api/sessions", busy=True)["data"]
