"""A stand-in for a data folder's server, which keeps the events that hooks send it."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from respool.store.folder import Address, DataFolder


class StandIn:
    """Answers with `status` and `answer`, once `gate` is open. Other routes go to the real server `behind` it."""

    def __init__(self, data):
        self.data, self.events = data, []
        self.status, self.answer = 200, {"session_id": None, "context": None}
        self.behind = None
        self.gate = threading.Event()
        self.gate.set()

    def __enter__(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.headers["Authorization"] == "Bearer secret"
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                status, content = stand_in._answer(self.command, self.path, body)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self._folder = DataFolder(self.data)
        url = f"http://127.0.0.1:{self._server.server_port}"
        self._folder.publish(Address(url, "secret", os.getpid(), exits_when_idle=False))
        return self

    def __exit__(self, *_):
        self.gate.set()
        self._folder.close()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method, path, body):
        if path != "/api/recordings":
            reply = self.behind.http.request(method, path, json=json.loads(body or "null"))
            return reply.status_code, reply.content
        self.receive(json.loads(body))
        self.gate.wait()
        return self.status, json.dumps(self.answer).encode()

    def receive(self, event):
        self.events.append(event)

    def is_unused(self):
        with self._folder.if_unused() as is_alone:
            return is_alone
