"""A real Respool on loopback: in a thread for speed, or in a process that can be killed."""

import asyncio
import os
import queue
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import httpx2
import openai
import uvloop

from respool.config import Settings
from respool.server.serve import prepare, serving
from tests.support.conformance import check_response, read_events
from tests.support.postgres import query

TOKEN = "test-token"


class Server:
    """The ways in which a test talks to a running server. Every response and event is checked on the way."""

    def __init__(self, data, database=None):
        self.data, self.database = data, database

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    def restart(self):
        self.stop()
        self.start()

    def connect(self, url, token=TOKEN):
        self.url = url
        self.http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=100,
            trust_env=False,
            verify=False,
        )
        self.sdk = openai.OpenAI(
            base_url=f"{url}/v1",
            api_key=token,
            max_retries=0,
            http_client=self.http,
            _strict_response_validation=True,
        )

    def post(self, headers=None, **body):
        return self.http.post("/v1/responses", json=body, headers=headers)

    def ask(self, input, after=None, *, stream=False, headers=None, **body):
        """One turn. Returns the response's JSON, with `session` and, for a stream, `events`."""
        if after:
            body["previous_response_id"] = after["id"]
        reply = self.post(headers, input=input, stream=stream, **body)
        assert reply.status_code == 200, reply.text
        events = read_events(reply.text) if stream else None
        response = events[-1]["response"] if stream else check_response(reply.json())
        return Answer(response, reply.headers.get("x-session-id"), events)

    def get(self, path, **params):
        reply = self.http.get(path, params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def do(self, path, /, headers=None, **body):
        reply = self.http.post(path, json=body, headers=headers)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def entries(self, session_id, kind=None):
        found = self.get(f"/api/sessions/{session_id}/entries", limit=5000)["data"]
        return [entry for entry in found if kind in (None, entry["kind"])]

    def compactions(self, session_id):
        return self.entries(session_id, "compaction")

    def usage(self, **params):
        return self.get("/api/usage", **params)["total"]

    def rows(self, sql, *values):
        """For the claims that are about storage itself."""
        if self.database:
            return query(self.database, sql, *values)
        with closing(sqlite3.connect(f"file:{self.data / 'respool.db'}?mode=ro", uri=True)) as database:
            return database.execute(sql, values).fetchall()

    def stored(self):
        tables = ("sessions", "runs", "entries", "ledger", "idempotency")
        return {
            table: count for table in tables if (count := self.rows(f"SELECT COUNT(*) FROM {table}")[0][0])
        }


class Answer(dict):
    def __init__(self, response, session, events):
        super().__init__(response)
        self.session, self.events = session, events

    @property
    def text(self):
        messages = (item for item in self["output"] if item["type"] == "message")
        return "".join(part.get("text", "") for item in messages for part in item["content"])

    @property
    def warnings(self):
        return [warning["code"] for warning in self["warnings"]]

    @property
    def calls(self):
        return [item for item in self["output"] if item["type"] == "function_call"]

    def outputs(self, *texts):
        """The input that answers this response's calls."""
        pairs = zip(self.calls, texts, strict=False)
        return [
            {"type": "function_call_output", "call_id": call["call_id"], "output": text}
            for call, text in pairs
        ]


class ThreadServer(Server):
    def __init__(self, data, **settings):
        super().__init__(data, settings.get("database"))
        self.settings = {"data": data, "port": 0, "token": TOKEN, "drain_seconds": 0}
        self.settings |= {"skills": {"home": False}} | settings  # not the developer's own

    def start(self):
        started = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=[started], daemon=True)
        self._thread.start()
        outcome = started.get(timeout=60)
        if isinstance(outcome, Exception):
            raise outcome
        self.connect(outcome)

    def stop(self):
        if self._thread.is_alive():
            self._ask_to_stop()
            self._thread.join(30)
            assert not self._thread.is_alive()
        self.http.close()

    def _run(self, started):
        try:
            with prepare(Settings(**self.settings), lambda text: None) as site:
                uvloop.run(self._serve(site, started))
        except Exception as error:
            started.put(error)
            raise

    async def _serve(self, site, started):
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        self._ask_to_stop = lambda: loop.call_soon_threadsafe(stopping.set)
        async with serving(site):
            started.put(site.url)
            await stopping.wait()


class ProcessServer(Server):
    def __init__(self, data, *flags, program=(sys.executable, "-m", "respool"), database=None, **variables):
        super().__init__(data, database)
        flags = (*flags, "--database", database) if database else flags
        self.command = [*program, "serve", "--data", str(data), "--port", "0", *flags]
        self.environment = clean_environment(data.parent) | {"RESPOOL_TOKEN": TOKEN} | variables

    def start(self):
        self.launch()
        self.await_ready()

    def launch(self):
        self.process = subprocess.Popen(
            self.command, env=self.environment, cwd=self.data.parent, stderr=subprocess.PIPE, text=True
        )

    def await_ready(self):
        self.log = ""
        for line in self.process.stderr:
            self.log += line
            if ready := re.search(r"ready at (\S+)/v1", line):
                self._log_reader = threading.Thread(target=self._read_log, daemon=True)
                self._log_reader.start()
                token = self.environment["RESPOOL_TOKEN"] or (self.data / "token").read_text().strip()
                return self.connect(ready[1], token)
        self.process.communicate()
        raise AssertionError(f"the server did not start:\n{self.log}")

    def stop(self):
        """`kill -9`."""
        self.process.kill()
        self.wait()

    def wait(self):
        status = self.process.wait(30)
        self._log_reader.join(10)
        self.process.stderr.close()
        self.http.close()
        return status

    def _read_log(self):
        for line in self.process.stderr:
            self.log += line


def clean_environment(home):
    """Nothing of the developer's own: no keys, no config."""
    kept = {name: os.environ[name] for name in ("PATH", "LANG", "PYTHONPATH") if name in os.environ}
    return kept | {"HOME": str(home)}


def download_environment():
    """What the embedded model needs to reach the hub, and to find what was downloaded before."""
    wanted = re.compile(
        r"HOME|XDG_CACHE_HOME|HF_HOME|HF_ENDPOINT|HF_HUB_\w+|SSL_CERT_\w+|\w+_proxy", re.IGNORECASE
    )
    return {name: value for name, value in os.environ.items() if wanted.fullmatch(name)} | {
        "RESPOOL_CONFIG": os.devnull
    }
