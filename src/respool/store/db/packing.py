"""Compression of stored bytes. The first byte says whether it was worth it."""

import sys
import threading

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PLAIN, _ZSTD = b"\0", b"\1"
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
