"""A wire and the scripted provider, joined without HTTP, for tests that work below the server."""

import orjson

from respool.history.entries import Stop
from respool.history.ids import ItemIds, new_uid
from respool.models.dialects import DIALECTS
from respool.models.draft import Draft
from respool.models.sse import DONE, FrameReader
from respool.models.wires import WIRES
from respool.models.wires.turns import WireTarget as Target
from tests import scripted
from tests.scripted import wires as scripted_wires
from tests.scripted.usage import usage_of


class Bench:
    def __init__(self, wire, dialect=DIALECTS["generic"], **settings):
        self.provider = scripted.Provider(**settings)
        self.target = Target(f"{wire}:scripted", "scripted", dialect)
        self._wire = WIRES[wire]
        self._far_end = next(each for each in scripted_wires.WIRES if each.name == wire)

    def encode(self, request):
        return self._wire.encode(request, self.target)

    def send(self, request):
        """The request as the provider sees it. Raises `Refused` if it is not valid."""
        seen = scripted.Request(self._far_end.name, {}, self.encode(request))
        self.provider.admit(seen, self._far_end.vendor(self.provider))
        return seen

    def frames(self, request, reply):
        return [frame.data for frame in self._answer(request, reply).frames()]

    def body(self, request, reply):
        return orjson.dumps(self._answer(request, reply).body())

    def read(self, request, frames):
        draft = Draft(ItemIds(new_uid()))
        reader = self._wire.reader(draft, request)
        for frame in FrameReader().feed(b"".join(frames)):
            if frame is not DONE:
                reader.read(frame)
        reader.end(saw_done=False)
        return draft

    def ask(self, request, reply, stop_at=None):
        """The message that is stored for `reply`, if its stream is stopped at that frame."""
        draft = self.read(request, self.frames(request, reply)[:stop_at])
        return draft.message(self.target.route_id, draft.stop or Stop.STOPPED)

    def _answer(self, request, reply):
        seen = self.send(request)
        return self._far_end.answer(reply, usage_of(reply, seen.input_tokens, 1), seen, self.provider)
