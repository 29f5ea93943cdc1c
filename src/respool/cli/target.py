"""How a command reaches its server.

    @click.command(epilog=examples("gc --json"))
    @json_option
    @targeted
    def gc(target: ServerTarget, as_json: bool) -> None:
        with target.connect() as client:
            body = client.request("POST", "/api/gc", json={"dry_run": True})
            with client.stream("GET", "/api/usage", params={"format": "csv"}) as reply:
                ...

Print and ask after the block: while it lasts, other commands may be waiting for the data folder.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from respool.cli.output import say
from respool.client import ApiError, Client
from respool.client.calls import LOOPBACK
from respool.client.local import LocalClient
from respool.client.results import Session
from respool.config import Settings, load_settings
from respool.store.background import start_server
from respool.store.folder import (
    Address,
    DataFolder,
    FolderInUse,
    address_in,
    keep_server_alive,
    retry_while_busy,
)


def project_folders() -> list[Path]:
    """The current folder and, inside a Git repository, those above it up to the repository's top."""
    folders = [Path.cwd(), *Path.cwd().parents]
    top = next((index for index, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    return folders[: top + 1]


@dataclass(frozen=True)
class ServerTarget:
    """The server that a command talks to: one at a URL, or the one on a data folder.

    A server loads only the embedded models that its settings name. One inside the command also has `embedded_model`.
    """

    data: Path | None
    url: str | None
    config: Path | None
    embedded_model: str | None = None

    @classmethod
    def named(cls, data: Path | None, url: str | None, config: Path | None) -> Self:
        """From the flags. RESPOOL_URL counts unless `--data` is given."""
        if not (url or data):
            url = os.environ.get("RESPOOL_URL")
        return cls(data, url or None, config)

    @property
    def flags(self) -> str:
        """What a suggested command needs to reach the same sessions."""
        named = {"--data": self.data, "--url": self.url, "--config": self.config}
        return "".join(f" {flag} {shlex.quote(str(value))}" for flag, value in named.items() if value)

    @property
    def is_on_this_machine(self) -> bool:
        return not self.url or urlsplit(self.url).hostname in LOOPBACK

    @cached_property
    def settings(self) -> Settings:
        models: dict[str, object] | None = {self.embedded_model: {}} if self.embedded_model else None
        return load_settings(self.config, data=self.data, models=models)

    @contextmanager
    def connect(self, *, for_runs: bool = False) -> Iterator[Client]:
        """Yield a client. A data folder with no server is opened here, or `for_runs` by one in the background."""
        with ExitStack() as stack:
            if self.url:
                token = self.settings.token
                yield stack.enter_context(Client(self.url, token.get_secret_value() if token else None))
            else:
                stack.enter_context(keep_server_alive(self.settings.data))
                address = self._shared_server() if for_runs else self._any_server(stack)
                yield stack.enter_context(LocalClient(address.url, address.secret))

    def grant(self, client: Client, folder: Path | str | None) -> None:
        """Let sessions work in `folder`. A remote server's roots are its own operator's to choose."""
        if folder and not self.url:
            client.request("POST", "/api/roots", json={"path": Path(folder).absolute()})

    def admit(self, client: Client, session: Session) -> None:
        """Grant a session's workspace and, for a worktree, its project.

        A server whose roots an operator chose gets them only from within one of the two.
        """
        if session.workspace:
            self.admit_folders(
                client, [session.workspace, *([session.worktree.origin] if session.worktree else [])]
            )

    def admit_folders(self, client: Client, folders: list[str]) -> None:
        if self.url:
            return
        is_within = any(Path(folder) in project_folders() for folder in folders)
        address = address_in(self.settings.data)
        if address and (address.exits_when_idle or is_within):
            for folder in folders:
                with suppress(ApiError):  # the folder may be gone, and what needs it will say so
                    self.grant(client, folder)

    def _shared_server(self) -> Address:
        return address_in(self.settings.data) or start_server(self.settings.data, self.config)

    def _any_server(self, stack: ExitStack) -> Address:
        path = self.settings.data
        for _ in retry_while_busy(path, say):
            if address := address_in(path):
                return address
            # A slow import, so it is done before the folder is taken.
            from respool.server.serve import serving_in_process

            with suppress(FolderInUse):
                folder = stack.enter_context(closing(DataFolder(path)))
                return stack.enter_context(serving_in_process(self.settings, folder, say))
        raise FolderInUse(path)
