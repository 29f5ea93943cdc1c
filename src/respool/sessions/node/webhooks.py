"""A node's webhooks: which events it writes to the outbox, and which of them it sends."""

import base64
import logging
import os
from contextlib import suppress
from functools import partial

from standardwebhooks.webhooks import Webhook

from respool.config.webhooks import SECRET_PREFIX, WebhookSettings
from respool.errors import SetupError
from respool.sessions.node import webhook_sender
from respool.sessions.node.webhook_sender import WebhookSender
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Subscriptions, Transaction
from respool.store.tables import outbox
from respool.tasks import BackgroundTasks

log = logging.getLogger(__name__)

_MIN_SECRET_BYTES = 24


class Webhooks:
    """The configured webhooks. `senders` has those that this node sends to."""

    def __init__(self, db: Database, configured: dict[str, WebhookSettings]) -> None:
        self.senders: dict[str, WebhookSender] = {}
        self._db = db
        self._configured = configured

    async def start(self, tasks: BackgroundTasks, *, is_temporary: bool, sends: bool) -> None:
        """Call it before anything can end a run.

        A temporary server, which a command or a hook started, may lack the operator's config and secrets. It also
        writes the events that the last real server wanted, and leaves in the outbox what it cannot send.
        """
        for name, webhook in self._configured.items() if sends else ():
            try:
                self.senders[name] = WebhookSender(self._db, name, webhook.url, _signers(name, webhook))
            except SetupError as error:
                if not is_temporary:
                    raise
                log.warning("Events are kept for a server that has the secret. %s", error.message)

        own = {name: webhook.wanted for name, webhook in self._configured.items()}
        stored, with_events = await self._db.read(
            lambda tx: (outbox.stored_subscriptions(tx), outbox.names(tx))
        )
        self._db.subscribe({**stored, **own} if is_temporary else own, self._wake)
        to_store = None if is_temporary or stored == own else own
        if to_store is not None or (sends and with_events):
            with suppress(
                StorageUnavailable
            ):  # a server on a full disk must start, and the next will do this
                dropped = await self._db.write(partial(self._tidy, to_store=to_store), is_vital=True)
                for name, count in dropped.items():
                    log.warning(
                        "Webhook %s: no server has sent %d old events, which are given up.", name, count
                    )
        for sender in self.senders.values():
            tasks.start(sender.run())

    def _tidy(self, tx: Transaction, to_store: Subscriptions | None) -> dict[str, int]:
        """Returns how many events it dropped for each webhook that this node does not send to."""
        if to_store is not None:
            outbox.store_subscriptions(tx, to_store)
        dropped = {}
        for name in outbox.names(tx):
            if name in self.senders:
                outbox.make_due(tx, name)
            else:
                expired = outbox.expire(tx, name, webhook_sender.GIVE_UP_SECONDS)
                dropped[name] = expired + outbox.trim(tx, name, webhook_sender.MAX_BACKLOG)
        return {name: count for name, count in dropped.items() if count}

    def _wake(self, name: str) -> None:
        if sender := self.senders.get(name):
            sender.bell.ring()


def _signers(name: str, webhook: WebhookSettings) -> list[Webhook]:
    """One for each secret in the variable, which holds two while one is being replaced."""
    keys = [_key_in(secret) for secret in os.environ.get(webhook.secret_env, "").split()]
    if not keys or min(map(len, keys)) < _MIN_SECRET_BYTES:
        raise SetupError(
            f"Set {webhook.secret_env} to the secret of the webhook `{name}`: {SECRET_PREFIX} and then at least "
            f"{_MIN_SECRET_BYTES} bytes in base64, as from `echo {SECRET_PREFIX}$(openssl rand -base64 32)`."
        )
    return [Webhook(key) for key in keys]


def _key_in(secret: str) -> bytes:
    """Empty if it is malformed. Without the prefix, receivers' libraries would not agree on what the key is."""
    if secret.startswith(SECRET_PREFIX):
        with suppress(ValueError):
            return base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True)
    return b""
