"""Finds text in a folder's files, also in a compressed value that no row has any more."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from respool.store.db.packing import _DICTIONARIES, _MAGIC, DAMAGE, _dictionary, zstd

# A frame that lacks its magic number begins with one of two bytes, which say how long its length is.
_FRAME = re.compile(rb"([\x01\x03])\x28\xb5\x2f\xfd|(\x04)(?=[\x20\x60])")
# A longer value is spread over pages, and cannot be read from its start alone.
_PAGE_BYTES = 4096


def files_holding(folder, text):
    """Only a folder that no server in this process has open may be read."""
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {
        file.name for file in files if any(text.encode() in each for each in _readings(file.read_bytes()))
    }


def _readings(data):
    yield data
    for frame in _FRAME.finditer(data):
        mark = frame[1] or frame[2]
        reader = zstd.ZstdDecompressor(_dictionary(mark) if mark in _DICTIONARIES else None)
        with suppress(*DAMAGE):
            yield reader.decompress(_MAGIC + data[frame.end() : frame.end() + _PAGE_BYTES])


if __name__ == "__main__":
    print(*files_holding(*sys.argv[1:]))
