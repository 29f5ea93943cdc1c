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

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from respool import places
from respool.cli.output import say
from respool.client import ApiError, Client
from respool.client.calls import DEFAULT_URL, LOOPBACK
from respool.client.local import LocalClient, ReadingClient, Shortcut, ask_directly
from respool.client.results import Session
from respool.store.folder import (
    Address,
    DataFolder,
    FolderInUse,
    address_in,
    keep_server_alive,
    retry_while_busy,
)

if TYPE_CHECKING:
    from respool.config import Settings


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
        from respool.config import Settings, load_settings

        if self._has_only_defaults:
            return Settings.model_construct(data=self._data_folder)
        models: dict[str, object] | None = {self.embedded_model: {}} if self.embedded_model else None
        return load_settings(self.config, data=self.data, models=models)

    @cached_property
    def _has_only_defaults(self) -> bool:
        """The settings are slow to load and to check, which is spared if nothing could be in them."""
        given = self.config or self.embedded_model or places.config_file() or places.variables()
        return not (given or str(self.data).startswith("~"))

    @cached_property
    def _data_folder(self) -> Path:
        if self._has_only_defaults:
            return (self.data or places.usual_data_folder()).absolute()
        return self.settings.data

    @contextmanager
    def connect(self, *, for_runs: bool = False) -> Iterator[Client]:
        """Yield a client. A data folder with no server is opened here, or `for_runs` by one in the background."""
        with ExitStack() as stack:
            if self.url:
                token = self.settings.token
                yield stack.enter_context(Client(self.url, token.get_secret_value() if token else None))
            else:
                stack.enter_context(keep_server_alive(self._data_folder))
                address = self._shared_server() if for_runs else self._any_server(stack)
                yield stack.enter_context(LocalClient(address.url, address.secret))

    @contextmanager
    def reading(self) -> Iterator[ReadingClient]:
        """As `connect`, for calls that may be made twice. It loads a server only if one is needed."""
        with ExitStack() as stack:
            if self.url:
                remote = stack.enter_context(self.connect())
                yield ReadingClient(remote.url, None, lambda: remote)
                return
            stack.enter_context(keep_server_alive(self._data_folder))
            with ExitStack() as own_folder:

                def connect() -> Client:
                    own_folder.close()
                    return stack.enter_context(self.connect())

                yield ReadingClient(*self._shortcut(own_folder), connect)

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
        address = address_in(self._data_folder)
        if address and (address.exits_when_idle or is_within):
            for folder in folders:
                with suppress(ApiError):  # the folder may be gone, and what needs it will say so
                    self.grant(client, folder)

    def _shared_server(self) -> Address:
        from respool.store.background import start_server

        return address_in(self._data_folder) or start_server(self._data_folder, self.config)

    def _shortcut(self, stack: ExitStack) -> tuple[str, Shortcut | None]:
        """Where the answers come from, and the quickest way to them."""
        path = self._data_folder
        for _ in retry_while_busy(path, say):
            if address := address_in(path):
                is_direct = urlsplit(address.url).hostname in LOOPBACK
                return address.url, partial(ask_directly, address.url, address.secret) if is_direct else None
            from respool.views.reader import FolderReader

            settings = self.settings
            with suppress(FolderInUse):
                folder = stack.enter_context(closing(DataFolder(path)))
                return DEFAULT_URL, stack.enter_context(closing(FolderReader(settings, folder))).answer
        raise FolderInUse(path)

    def _any_server(self, stack: ExitStack) -> Address:
        path = self._data_folder
        for _ in retry_while_busy(path, say):
            if address := address_in(path):
                return address
            # A slow import, so it is done before the folder is taken.
            from respool.server.serve import serving_in_process

            with suppress(FolderInUse):
                folder = stack.enter_context(closing(DataFolder(path)))
                return stack.enter_context(serving_in_process(self.settings, folder, say))
        raise FolderInUse(path)
