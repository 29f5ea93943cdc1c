"""Reads the start of a GGUF file. `gguf.GGUFReader` would spend seconds on the vocabulary."""

import struct
from pathlib import Path
from typing import BinaryIO

from respool.errors import SetupError

_MAGIC = b"GGUF"
_STRING, _ARRAY = 8, 9
# The format's other value types, as `struct` codes.
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LONGEST_KEY = 65_535


def check(path: Path) -> None:
    try:
        with path.open("rb") as file:
            magic = file.read(len(_MAGIC))
    except OSError as error:
        raise SetupError(f"Cannot read {path} ({error.strerror}): give the path of a .gguf file.") from error
    if magic != _MAGIC:
        raise SetupError(f"{path} is not a GGUF file: give the path of one, or download it again.")


def training_window(path: Path) -> int | None:
    """The window that the model was trained on, if the header says. llama.cpp explains a damaged one."""
    try:
        with path.open("rb") as file:
            return _find_number(file, b".context_length")
    except (OSError, struct.error, KeyError, ValueError, OverflowError):
        return None


def _find_number(file: BinaryIO, key_suffix: bytes) -> int | None:
    _magic, _version, _tensors, keys = struct.unpack("<4sIQQ", file.read(24))
    for _ in range(keys):
        key = file.read(min(_read(file, "Q"), _LONGEST_KEY))
        kind = _read(file, "I")
        if key.endswith(key_suffix):
            return _read(file, _NUMBERS[kind])
        _skip(file, kind)
    return None


def _skip(file: BinaryIO, kind: int) -> None:
    if kind == _STRING:
        file.seek(_read(file, "Q"), 1)
    elif kind == _ARRAY:
        item_kind = _read(file, "I")
        for _ in range(_read(file, "Q")):
            _skip(file, item_kind)
    else:
        _read(file, _NUMBERS[kind])


def _read(file: BinaryIO, code: str) -> int:
    layout = struct.Struct(f"<{code}")
    return int(layout.unpack(file.read(layout.size))[0])
