"""The model behind every server. It answers at once, in English, and says which history it was sent."""

import signal
import zlib
from collections.abc import Iterable

from tests.scripted import Call, Reply, Request
from tests.scripted.instant import InstantProvider
from tests.scripted.request import SYSTEM_ROLES, texts
from tests.scripted.usage import BYTES_PER_TOKEN

from .text import ANSWER_BYTES, TOOL, arguments_for, passages


def fingerprint(history: Iterable[str]) -> str:
    """Some servers trim a message, so the white space around one does not count."""
    return f"{zlib.crc32(''.join(map(str.strip, history)).encode()):08x}"


class Model(InstantProvider):
    recording = checking = False

    def __init__(self) -> None:
        super().__init__()
        self._answers = passages(ANSWER_BYTES)

    def respond(self, request: Request) -> Reply:
        """An answer begins with the fingerprint. A question that comes with our tool is met with a call."""
        if "messages" not in request.body:  # embeddings
            return Reply(input_tokens=1)
        messages = [message for message in request.messages if message["role"] not in SYSTEM_ROLES]
        history = [text for message in messages for text in texts(message.get("content"))]
        tokens = len(request.raw) // BYTES_PER_TOKEN
        if messages[-1]["role"] == "user" and TOOL in str(request.body.get("tools")):
            return Reply(calls=[Call(TOOL, arguments_for(history[-1]))], input_tokens=tokens)
        answer = f"{fingerprint(history)} {next(self._answers)}"[: ANSWER_BYTES - 1] + "."
        return Reply(answer, input_tokens=tokens)


def main() -> None:
    stop_signals = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)  # before the server's thread, which inherits it
    with Model() as model:
        print(model.url, flush=True)
        signal.sigwait(stop_signals)


if __name__ == "__main__":
    main()
