"""Seals what a client holds for us, so that it can neither read nor change it."""

import asyncio
import base64
from dataclasses import dataclass

from respool.store.db.database import Database
from respool.store.db.packing import pack_without_dictionary, unpack
from respool.store.tables import sealing_key
from respool.text import to_base64

# Tells our seals from a provider's own encrypted content, and names their format.
PREFIX = "rsp1."
_URL_SAFE = b"-_"


class Broken(ValueError):
    """A seal that does not open. It was changed, or sealed by another server or for another purpose."""


class Sealer:
    """Seals and opens with one key. AES-SIV needs no nonce, so a stored response reads the same each time."""

    def __init__(self, key: bytes) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        self._cipher = AESSIV(key)

    def seal(self, purpose: str, data: bytes) -> str:
        encrypted = self._cipher.encrypt(pack_without_dictionary(data), [purpose.encode()])
        return to_base64(encrypted, PREFIX, _URL_SAFE)

    def open(self, purpose: str, sealed: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            data = base64.b64decode(sealed.removeprefix(PREFIX), altchars=_URL_SAFE, validate=True)
            if to_base64(data, PREFIX, _URL_SAFE) != sealed:
                raise Broken
            return unpack(self._cipher.decrypt(data, [purpose.encode()]))
        except (InvalidTag, ValueError):
            raise Broken from None


@dataclass(slots=True)
class Sealing:
    """Gives out the sealer. Its key is made when it is first needed, and kept in the database."""

    _sealer: Sealer | None = None

    async def sealer(self, db: Database) -> Sealer:
        if self._sealer is None:
            key = await db.read(sealing_key.find) or await db.write(sealing_key.make)
            self._sealer = await asyncio.to_thread(Sealer, key)
        return self._sealer
