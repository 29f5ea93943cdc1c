"""The model that writes every summary and answers every probe."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from respool import ApiError, Client

from .. import servers

Message = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    is_cut_off: bool


class Model:
    """A model behind a Respool that only relays. Its answers are kept in `saved`, so that a run can be resumed."""

    def __init__(self, relay: Client, name: str, saved: Path) -> None:
        self._relay, self._name, self._saved = relay, name, saved
        saved.mkdir(parents=True, exist_ok=True)

    def answer(self, messages: list[Message], tokens: int) -> Answer:
        body = {"model": self._name, "messages": messages, "max_tokens": tokens, "store": False}
        file = self._saved / f"{hashlib.sha256(json.dumps(body).encode()).hexdigest()}.json"
        if not file.exists():
            file.write_text(json.dumps({"request": body, "answer": asdict(self._ask(body))}, indent=1))
        return Answer(**json.loads(file.read_text())["answer"])

    def _ask(self, body: dict[str, Any]) -> Answer:
        try:
            choice = self._relay.request("POST", "/v1/chat/completions", json=body)["choices"][0]
        except ApiError as error:
            raise servers.BenchmarkError(f"{self._name} did not answer: {error}") from None
        return Answer(choice["message"]["content"] or "", choice["finish_reason"] == "length")


@contextmanager
def opened(name: str, upstream: str | None, saved: Path | None) -> Iterator[Model]:
    """The relay gets the user's environment, for providers' keys and downloaded weights."""
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "respool", "serve", "--port=0", f"--data={folder}/data"]
        command += [f"--model={name}", *([f"--upstream={upstream}"] if upstream else [])]
        variables = {key: value for key, value in os.environ.items() if key != "RESPOOL_DATABASE"}
        with (
            servers.running(command, variables | {"RESPOOL_TOKEN": servers.TOKEN}) as relay,
            Client(relay.url, servers.TOKEN) as client,
        ):
            yield Model(client, name, saved or Path(folder, "answers"))
