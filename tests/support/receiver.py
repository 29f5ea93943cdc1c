"""A receiver of webhooks, which reads them with the `openai` SDK."""

import base64
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai

from tests.support.helpers import eventually

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes that are secret").decode()
VARIABLES = {"HOOK_SIGNING": SECRET}
sdk = openai.OpenAI(api_key="unused", webhook_secret=SECRET)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = receiver.statuses.pop(0) if receiver.statuses else receiver.status
        receiver.requests.append((self.path, dict(self.headers), body))
        receiver.gate.wait()
        with suppress(OSError):  # the sender may have gone
            self.send_response(status)
            for name, value in receiver.reply_headers.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *arguments):
        pass


class Receiver(ThreadingHTTPServer):
    """It answers with `statuses` and then always with `status`, while its `gate` is set."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.statuses, self.status, self.reply_headers = [], [], 204, {}
        self.gate = threading.Event()
        self.gate.set()
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/?code=private"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def settings(self, **more):
        return {"url": self.url, "secret_env": "HOOK_SIGNING", **more}

    def events(self, count):
        """All that it has got, verified, once those are at least `count`."""
        eventually(lambda: len(self.requests) >= count)
        return [sdk.webhooks.unwrap(body, headers) for _, headers, body in self.requests[:]]
