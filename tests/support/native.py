"""A native session, as a test drives it."""

import json
import queue
import socket
import threading
from contextlib import suppress
from dataclasses import replace

import httpx2
import psutil

from tests.scripted import Call, Reply
from tests.support.helpers import eventually


def shell(*commands, text=""):
    return Reply(text, [Call("shell", {"command": command}) for command in commands])


def write(path, content):
    return Reply(calls=[Call("write", {"path": path, "content": content})])


def error_of(reply):
    return reply.status_code, reply.json()["error"]["code"]


def pid_in(path):
    """The process id that a command wrote to a file, once it has."""
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Session:
    def __init__(self, server, made):
        self.server, self.id, self.path = server, made["id"], f"/api/sessions/{made['id']}"

    @classmethod
    def create(cls, server, workspace=None, **settings):
        if workspace:
            settings["workspace"] = str(workspace)
        return cls(server, server.do("/api/sessions", **settings))

    def get(self, part="", **params):
        return self.server.get(self.path + part, **params)

    def do(self, part, **body):
        return self.server.do(self.path + part, **body)

    def post(self, part, headers=None, **body):
        """The reply, whatever its status."""
        return self.server.http.post(self.path + part, json=body, headers=headers)

    def start(self, input, **body):
        return Run(self.server, self.do("/runs", input=input, **body))

    def say(self, input, **body):
        return self.start(input, wait=True, **body)

    def entries(self, kind=None):
        return self.server.entries(self.id, kind)

    def results(self):
        """Each tool call's outcome and whole output."""
        whole = [self.server.get(f"/api/entries/{entry['id']}") for entry in self.entries("tool_result")]
        return [(entry["outcome"], entry["text"]) for entry in whole]

    def outcomes(self):
        return [entry["outcome"] for entry in self.entries("tool_result")]

    def checkpoints(self):
        return self.get("/checkpoints")["data"]

    def rewind(self, checkpoint_id, **body):
        return self.do("/rewind", checkpoint_id=checkpoint_id, **body)

    def watch(self, headers=None, **params):
        return Watch(self.server, f"{self.path}/events", headers, params)


class Run(dict):
    """A run as it was when it was fetched. Each control returns it afresh."""

    def __init__(self, server, body):
        super().__init__(body)
        self.server, self.path = server, f"/api/runs/{body['id']}"

    def now(self):
        return Run(self.server, self.server.get(self.path))

    def wait(self):
        return Run(self.server, self.server.get(self.path, wait=True))

    def stop(self):
        return Run(self.server, self.server.do(f"{self.path}/stop"))

    def resume(self):
        return Run(self.server, self.server.do(f"{self.path}/resume", wait=True))

    def preview(self, index=0):
        return self.server.get(f"{self.path}/approvals/{self['pending_approvals'][index]['call_id']}")

    def answer(self, decision="allow", **body):
        call_id = self["pending_approvals"][0]["call_id"]
        reply = self.server.do(
            f"{self.path}/approvals", call_id=call_id, decision=decision, wait=True, **body
        )
        return Run(self.server, reply)

    def post(self, part, headers=None, **body):
        return self.server.http.post(self.path + part, json=body, headers=headers)


class Watch:
    """An event stream, read in a thread. Each event is its data, with `seq` if it has an id."""

    def __init__(self, server, path, headers, params):
        request = server.http.build_request("GET", path, headers=headers, params=params)
        self._client = httpx2.Client(timeout=100, trust_env=False, verify=False)
        self.reply = self._client.send(request, stream=True)
        assert self.reply.status_code == 200, self.reply.read()
        self.heartbeats = 0
        self._events = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(OSError):  # the server may have closed it first
            self.reply.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._client.close()

    def next(self):
        """None once the stream has ended."""
        return self._events.get(timeout=60)

    def until(self, type):
        events = [self.next()]
        while events[-1]["type"] != type:
            events.append(self.next())
        return events

    def _read(self):
        pending = b""
        with suppress(httpx2.TransportError):
            for chunk in self.reply.iter_bytes():
                *frames, pending = (pending + chunk).split(b"\n\n")
                for frame in frames:
                    self._hear(dict(line.split(": ", 1) for line in frame.decode().split("\n")))
        self._events.put(None)

    def _hear(self, fields):
        if "data" in fields:
            self._events.put(
                json.loads(fields["data"]) | ({"seq": int(fields["id"])} if "id" in fields else {})
            )
        else:
            self.heartbeats += 1


def in_a_tool(provider, session, folder, before="true"):
    """A run whose shell has done `before` and now sleeps, and that shell's process id."""
    note = folder.parent / "pid"
    note.unlink(missing_ok=True)
    provider.script(shell(f"{before}; echo $$ > {note}; sleep 300"))
    return session.start("work"), pid_in(note)


def held_back(provider, session, reply=None):
    """A run whose model answers once the gate is set, and that gate."""
    gate, asked = threading.Event(), len(provider.requests)
    provider.script(replace(reply or Reply("at last"), gate=gate))
    run = session.start("first")
    provider.wait_for_requests(asked + 1)
    return run, gate
