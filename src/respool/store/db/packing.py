"""Compression of stored bytes. The first byte says how they were packed, or that they are elsewhere.

Each value is packed alone. So erasing one leaves nothing of it in another, and damage to one does not spread.
"""

import sys
import threading
import zlib
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Final

from respool.errors import SetupError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# More than this is not for the writer to hash or compress.
LARGE_BYTES = 2**19

_PLAIN, _ZSTD, _PIECES, _WITH_OLD_DICTIONARY, _WITH_DICTIONARY = b"\0", b"\1", b"\2", b"\3", b"\4"
_HASH_BYTES = 32
_WHOLE: Final = zstd.ZstdCompressor.FLUSH_FRAME
_WORTH_TRYING = 128
# Every zstd frame begins with this. It would be a tenth of the smallest values, so `_WITH_DICTIONARY` stands in for it.
_MAGIC = b"\x28\xb5\x2f\xfd"

# Each file with its CRC. Stored data needs these very bytes for ever. `scripts/make-dictionary` made them.
_DICTIONARIES = {
    _WITH_OLD_DICTIONARY: (Path(__file__).with_name("dictionary-1.zdict"), 0xDCAC0743),
    _WITH_DICTIONARY: (Path(__file__).with_name("dictionary-2.zdict"), 0x637881B4),
}
# A longer value is its own dictionary.
_DICTIONARY_HELPS = range(32, 2**14)
_DICTIONARY_OPTIONS: dict[int, int] = {
    # Level 3 takes 10% more room. Level 6 takes 1% less, and half as much time again.
    zstd.CompressionParameter.compression_level: 5,
    # A shorter match that far back takes more bits than its letters do.
    zstd.CompressionParameter.min_match: 5,
    zstd.CompressionParameter.dict_id_flag: 0,
}

# What unpacking and decoding raise for bytes that are damaged or missing.
DAMAGE = (zstd.ZstdError, ValueError, TypeError)


@cache
def _dictionary(mark: bytes) -> zstd.ZstdDict:
    """A fault here must pass neither for `DAMAGE`, which a recovery drops, nor for one of a workspace's files."""
    file, crc = _DICTIONARIES[mark]
    try:
        content = file.read_bytes()
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}. Install Respool again.") from None
    if zlib.crc32(content) != crc:
        raise SetupError(f"{file} has been changed. Install Respool again.")
    return zstd.ZstdDict(content)


class _PerThread(threading.local):
    """Compressors for each thread: setting one up costs more than compressing a message."""

    @cached_property
    def alone(self) -> zstd.ZstdCompressor:
        return zstd.ZstdCompressor(3)

    @cached_property
    def with_dictionary(self) -> zstd.ZstdCompressor:
        return zstd.ZstdCompressor(options=_DICTIONARY_OPTIONS, zstd_dict=_dictionary(_WITH_DICTIONARY))


_per_thread = _PerThread()


def pack(data: bytes) -> bytes:
    if len(data) in _DICTIONARY_HELPS:
        frame = _per_thread.with_dictionary.compress(data, _WHOLE)
        return _shorter_of(data, _WITH_DICTIONARY, frame.removeprefix(_MAGIC))
    return pack_without_dictionary(data)


def pack_without_dictionary(data: bytes) -> bytes:
    """As every version has packed, for bytes that leave the store."""
    if len(data) < _WORTH_TRYING:
        return _PLAIN + data
    return _shorter_of(data, _ZSTD, _per_thread.alone.compress(data, _WHOLE))


def _shorter_of(data: bytes, mark: bytes, compressed: bytes) -> bytes:
    return mark + compressed if len(compressed) < len(data) else _PLAIN + data


def unpack(packed: bytes) -> bytes:
    mark = packed[:1]
    if mark == _WITH_DICTIONARY:
        return zstd.decompress(_MAGIC + packed[1:], _dictionary(mark))
    if mark == _WITH_OLD_DICTIONARY:
        return zstd.decompress(memoryview(packed)[1:], _dictionary(mark))
    return zstd.decompress(memoryview(packed)[1:]) if mark == _ZSTD else packed[1:]


def list_of_pieces(hashes: Iterable[bytes]) -> bytes:
    """What is stored in place of bytes that are in some blobs, one after the other."""
    return _PIECES + b"".join(hashes)


def pieces_in(stored: bytes) -> list[bytes]:
    """The hashes in a list of pieces. Packed bytes have none."""
    if stored[:1] != _PIECES:
        return []
    return [stored[start : start + _HASH_BYTES] for start in range(1, len(stored), _HASH_BYTES)]
