"""Compression of stored bytes. The first byte says whether it was worth it, or that they are elsewhere."""

import sys
import threading
from collections.abc import Iterable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# More than this is not for the writer to hash or compress.
LARGE_BYTES = 2**19

_PLAIN, _ZSTD, _PIECES = b"\0", b"\1", b"\2"
_HASH_BYTES = 32
_WORTH_TRYING = 128

# What unpacking and decoding raise for bytes that are damaged or missing.
DAMAGE = (zstd.ZstdError, ValueError, TypeError)


class _PerThread(threading.local):
    """A compressor for each thread: setting one up costs more than compressing a message."""

    def __init__(self) -> None:
        self.compressor = zstd.ZstdCompressor(3)


_per_thread = _PerThread()


def pack(data: bytes) -> bytes:
    if len(data) >= _WORTH_TRYING:
        compressed = _per_thread.compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)
        if len(compressed) < len(data):
            return _ZSTD + compressed
    return _PLAIN + data


def unpack(packed: bytes) -> bytes:
    return zstd.decompress(memoryview(packed)[1:]) if packed[:1] == _ZSTD else packed[1:]


def list_of_pieces(hashes: Iterable[bytes]) -> bytes:
    """What is stored in place of bytes that are in some blobs, one after the other."""
    return _PIECES + b"".join(hashes)


def pieces_in(stored: bytes) -> list[bytes]:
    """The hashes in a list of pieces. Packed bytes have none."""
    if stored[:1] != _PIECES:
        return []
    return [stored[start : start + _HASH_BYTES] for start in range(1, len(stored), _HASH_BYTES)]
