"""A stand-in for Pi in its own terminal: it writes Pi's transcript, and reports what Pi's extension reports."""

import json
import subprocess
import time
from datetime import UTC, datetime
from itertools import count

from respool.store.folder import address_in
from tests.support.helpers import eventually
from tests.support.native import Session

USAGE = {"input": 100, "output": 10}


def now():
    return round(time.time() * 1000)


class FakePi:
    def __init__(self, server, folder, name="one"):
        self.server, self.folder, self.name = server, folder, name
        self.file = server.data.parent / "transcripts" / f"2026_{name}.jsonl"
        self.file.parent.mkdir(exist_ok=True)
        self.leaf, self._ids, self.session = None, count(1), None
        self.process = subprocess.Popen(["sleep", "300"])
        self._write({"type": "session", "version": 3, "id": name})

    def event(self, name):
        where = {"file": str(self.file), "cwd": str(self.folder), "pid": self.process.pid}
        return {"event": name, "session": self.name} | where

    def report(self, event, *, late=False, **fields):
        body = self.event(event) | {"agent": "pi", "at": now(), "deadline": now() + (-1 if late else 60_000)}
        secret = {"Authorization": f"Bearer {address_in(self.server.data).secret}"}
        reply = self.server.http.post("/api/recordings", json=body | fields, headers=secret)
        assert reply.status_code == 200, reply.text
        if reply.json()["session_id"]:
            self.session = Session(self.server, {"id": reply.json()["session_id"]})
        return reply.json()

    def add(self, **row):
        row_id = f"{self.name}-{next(self._ids)}"
        self._write({"id": row_id, "parentId": self.leaf, **row})
        self.leaf = row_id
        return row_id

    def message(self, role, content, **fields):
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return self.add(type="message", message={"role": role, "content": parts, **fields})

    def begin(self, command, **how):
        """A prompt, and a call that has run its command. Returns what the model is told."""
        context = self.report("prompt", **how)["context"]
        self.work(command)
        return context

    def work(self, command):
        self.message("user", command)
        call = {"type": "toolCall", "id": "call", "name": "bash", "arguments": {"command": command}}
        self.message("assistant", [call], stopReason="toolUse", usage=USAGE, model="m")
        subprocess.run(["sh", "-c", command], cwd=self.folder, check=True)

    def answer(self):
        self.message("toolResult", "", toolCallId="call")
        self.message("assistant", "done", stopReason="stop", usage=USAGE, model="m")

    def turn(self, command, **how):
        context = self.begin(command, **how)
        self.answer()
        self.report("stop")
        self.settle()
        return context

    def unseen_turn(self, command):
        self.work(command)
        self.answer()

    def settle(self):
        eventually(lambda: self.runs() and self.session.get()["active_run_id"] is None)

    def runs(self):
        return self.session.get("/runs")["data"][::-1]

    def die(self):
        self.process.kill()
        self.process.wait()

    def _write(self, row):
        time.sleep(0.003)  # each row has a moment of its own
        with self.file.open("a") as file:
            print(json.dumps(row | {"timestamp": datetime.now(UTC).isoformat()}), file=file)
        time.sleep(0.003)
