"""The provider as a test sees it: settings, a script, and a record of what happened."""

import base64
import secrets
import threading
from collections import deque
from dataclasses import replace

from .admission import admit
from .rules import Refused
from .script import Reply
from .server import Server
from .usage import Usage

TIMEOUT_SECONDS = 60


class Provider:
    """Settings are plain attributes, and can also be given to the constructor."""

    rules = "openai"  # whose chat endpoint to imitate: a key of chat_rules.RULES
    window = None
    key = None
    token_scale = 1.0
    fixed_usage = None  # the token fields of every `Reply`
    models = ("scripted",)  # what /v1/models lists; a request may name any model
    announce_window = False
    bind_prefix = False  # Anthropic: a thinking signature also covers all that came before it
    thinking_types = ("enabled", "adaptive", "disabled")  # Anthropic: those that the model takes
    forces_tools = True  # Anthropic: or False, or "without thinking"
    output_cap = None  # Anthropic: the highest max_tokens
    automatic_caching = True  # Anthropic: takes a top-level cache_control
    reasoning_ids = "optional"  # Responses: or "required", or "refused"
    statuses = "optional"  # Responses: the same, of the `status` of a call
    encrypts_late = False  # Responses: only the last event has `encrypted_content`, as at Azure

    def __init__(self, *, port=0, **settings):
        if unknown := [name for name in settings if not hasattr(self, name)]:
            raise TypeError(f"unknown settings: {unknown}")
        self._port, self._settings = port, settings
        self._changed = threading.Condition()
        self._server = Server(self)
        self._start_afresh()

    def __enter__(self):
        self.url = self._server.start(self._port)
        return self

    def __exit__(self, *exception):
        self._server.stop()

    def script(self, *steps):
        """Queue a `Reply`, `Failure` or `Raw` for each coming request. A refused request takes none."""
        with self._changed:
            self._queue.extend(steps)

    def respond(self, request):
        """Answers when the queue is empty; assign your own. It runs on the server's loop: never block."""
        return Reply("ok")

    @property
    def billed(self):
        """A snapshot of the usage that was really sent out."""
        with self._changed:
            return sum((request.billed for request in self._billable), Usage())

    def wait_for_requests(self, count, timeout=TIMEOUT_SECONDS):
        """Wait until that many requests have arrived in all, and return the last of those."""
        self._wait(lambda: len(self.requests) >= count, timeout, f"request {count}")
        return self.requests[count - 1]

    def wait_for_disconnect(self, request, timeout=TIMEOUT_SECONDS):
        self._wait(lambda: request.disconnected, timeout, "the client to hang up")

    def reset(self):
        """Drop unfinished replies, forget everything, and go back to the constructor's settings."""
        self._server.drop_unfinished()
        self._start_afresh()

    # What follows is called from the server's thread.

    def receive(self, request, vendor):
        """Check and record a request, and choose what answers it."""
        # One lock over all of it: whoever sees the request knows that its step is already taken.
        with self._changed:
            self._changed.notify_all()
            try:
                self.admit(request, vendor)
            except Refused as refused:
                request.refused = refused.failure.message
                return refused.failure
            finally:
                self.record(request)
            step = self._queue.popleft() if self._queue else self.respond(request)
            return replace(step, **self.fixed_usage) if self.fixed_usage and isinstance(step, Reply) else step

    def admit(self, request, vendor):
        admit(request, vendor, self)

    def record(self, request):
        self.requests.append(request)
        self._billable.append(request)

    def sign(self, subject):
        """Issue an opaque token, which `issued` maps back to its subject."""
        token = base64.b64encode(secrets.token_bytes(48)).decode()
        self.issued[token] = subject
        return token

    def note_disconnect(self, request):
        with self._changed:
            request.disconnected = True
            self._changed.notify_all()

    def _start_afresh(self):
        with self._changed:
            for name in vars(self).keys() & vars(Provider).keys():
                delattr(self, name)  # uncovers the class's default
            vars(self).update(self._settings)
            self.requests = []
            self.counted = []  # the requests to count tokens
            self.issued = {}
            self._billable = []  # apart from `requests`, which a test may clear
            self._queue = deque()

    def _wait(self, condition, timeout, what):
        with self._changed:
            if not self._changed.wait_for(condition, timeout):
                raise TimeoutError(f"waited {timeout} s for {what}; {len(self.requests)} requests arrived")
