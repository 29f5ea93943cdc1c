"""Finds text in a folder's files, also in a compressed value that no row has any more."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from respool.store.db.packing import DAMAGE, _dictionary, zstd

_FRAME = re.compile(rb"[\x01\x03]\x28\xb5\x2f\xfd")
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
        reader = zstd.ZstdDecompressor(_dictionary() if frame[0][0] == 3 else None)
        with suppress(*DAMAGE):
            yield reader.decompress(data[frame.start() + 1 : frame.start() + _PAGE_BYTES])


if __name__ == "__main__":
    print(*files_holding(*sys.argv[1:]))
