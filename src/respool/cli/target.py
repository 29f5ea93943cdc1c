"""How a command reaches its server.

    @click.command(epilog=examples("gc --json"))
    @json_option
    @targeted
    def gc(target: Target, as_json: bool) -> None:
        with target.connect() as client:
            body = client.request("POST", "/api/gc", json={"dry_run": True})
            with client.stream("GET", "/api/usage", params={"format": "csv"}) as reply:
                ...

Print and ask after the block: while it lasts, other commands may be waiting for the data folder.
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from respool.cli.background import start_in_background
from respool.cli.output import say
from respool.client import Client
from respool.config import Settings, load_settings
from respool.store.folder import Address, DataFolder, FolderInUse, address_in, attempts, visiting


@dataclass(frozen=True)
class Target:
    data: Path | None
    url: str | None
    config: Path | None

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config, data=self.data)

    @contextmanager
    def connect(self, *, for_runs: bool = False) -> Iterator[Client]:
        """A data folder with no server is opened here, or `for_runs` by a server in the background."""
        with ExitStack() as stack:
            if self.url:
                token = self.settings.token
                yield stack.enter_context(Client(self.url, token.get_secret_value() if token else None))
            else:
                stack.enter_context(visiting(self.settings.data))
                address = self._shared_server() if for_runs else self._any_server(stack)
                yield stack.enter_context(Client(address.url, address.secret))

    def grant(self, client: Client, folder: Path | str | None) -> None:
        """Let sessions work in `folder`. A remote server's roots are its own operator's to choose."""
        if folder and not self.url:
            client.request("POST", "/api/roots", json={"path": Path(folder).absolute()})

    def _shared_server(self) -> Address:
        return address_in(self.settings.data) or start_in_background(self.settings.data, self.config)

    def _any_server(self, stack: ExitStack) -> Address:
        path = self.settings.data
        for _ in attempts(path, say):
            if address := address_in(path):
                return address
            from respool.server.brief import serving_briefly  # slow, so done before the folder is taken

            with suppress(FolderInUse):
                folder = stack.enter_context(closing(DataFolder(path)))
                return stack.enter_context(serving_briefly(self.settings, folder, say))
        raise FolderInUse(path)
