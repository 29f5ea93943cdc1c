"""The client that Respool's own commands use for the server on their data folder."""

import base64
import os

from respool.client.clients import Client


class LocalClient(Client):
    """Sends this process's environment along, for the runs and agents that it asks for.

    `secret` is the one in the data folder's address. With any other, the server refuses the environment.
    """

    def __init__(self, url: str, secret: str, *, retries: int = 3) -> None:
        super().__init__(url, secret, retries=retries)
        pairs = b"\0".join(name + b"=" + value for name, value in os.environb.items())
        self._http.headers["Respool-Environment"] = base64.b64encode(pairs).decode()
