"""Compression of stored bytes. The first byte says how they were packed, or that they are elsewhere.

Each value is packed alone. So erasing one leaves nothing of it in another, and damage to one does not spread.
"""

import sys
import threading
import zlib
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from respool.errors import SetupError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# More than this is not for the writer to hash or compress.
LARGE_BYTES = 2**19

_PLAIN, _ZSTD, _PIECES, _WITH_DICTIONARY = b"\0", b"\1", b"\2", b"\3"
_HASH_BYTES = 32
_WORTH_TRYING = 128

# Stored data needs these very bytes for ever. `scripts/make-dictionary` says what they were made from.
_DICTIONARY, _DICTIONARY_CRC = Path(__file__).with_name("dictionary-1.zdict"), 0xDCAC0743
# A longer value is its own dictionary.
_DICTIONARY_HELPS = range(32, 2**14)
_DICTIONARY_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 3,
    # A shorter match that far back takes more bits than its letters do.
    zstd.CompressionParameter.min_match: 5,
    # Larger tables save 3%, and cost a turn more in misses of the processor's cache.
    zstd.CompressionParameter.hash_log: 14,
    zstd.CompressionParameter.chain_log: 13,
    zstd.CompressionParameter.dict_id_flag: 0,
}

# What unpacking and decoding raise for bytes that are damaged or missing.
DAMAGE = (zstd.ZstdError, ValueError, TypeError)


@cache
def _dictionary() -> zstd.ZstdDict:
    """A fault here must pass neither for `DAMAGE`, which a recovery drops, nor for one of a workspace's files."""
    try:
        content = _DICTIONARY.read_bytes()
    except OSError as error:
        raise SetupError(f"Cannot read {_DICTIONARY}: {error.strerror}. Install Respool again.") from None
    if zlib.crc32(content) != _DICTIONARY_CRC:
        raise SetupError(f"{_DICTIONARY} has been changed. Install Respool again.")
    return zstd.ZstdDict(content)


class _PerThread(threading.local):
    """Compressors for each thread: setting one up costs more than compressing a message."""

    @cached_property
    def alone(self) -> zstd.ZstdCompressor:
        return zstd.ZstdCompressor(3)

    @cached_property
    def with_dictionary(self) -> zstd.ZstdCompressor:
        return zstd.ZstdCompressor(options=_DICTIONARY_OPTIONS, zstd_dict=_dictionary())


_per_thread = _PerThread()


def pack(data: bytes) -> bytes:
    if len(data) in _DICTIONARY_HELPS:
        return _shorter_of(data, _WITH_DICTIONARY, _per_thread.with_dictionary)
    return pack_without_dictionary(data)


def pack_without_dictionary(data: bytes) -> bytes:
    """As every version has packed, for bytes that leave the store."""
    return _shorter_of(data, _ZSTD, _per_thread.alone) if len(data) >= _WORTH_TRYING else _PLAIN + data


def _shorter_of(data: bytes, mark: bytes, compressor: zstd.ZstdCompressor) -> bytes:
    compressed = compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)
    return mark + compressed if len(compressed) < len(data) else _PLAIN + data


def unpack(packed: bytes) -> bytes:
    mark = packed[:1]
    if mark == _WITH_DICTIONARY:
        return zstd.decompress(memoryview(packed)[1:], _dictionary())
    return zstd.decompress(memoryview(packed)[1:]) if mark == _ZSTD else packed[1:]


def list_of_pieces(hashes: Iterable[bytes]) -> bytes:
    """What is stored in place of bytes that are in some blobs, one after the other."""
    return _PIECES + b"".join(hashes)


def pieces_in(stored: bytes) -> list[bytes]:
    """The hashes in a list of pieces. Packed bytes have none."""
    if stored[:1] != _PIECES:
        return []
    return [stored[start : start + _HASH_BYTES] for start in range(1, len(stored), _HASH_BYTES)]
