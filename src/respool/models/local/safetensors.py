"""Reads a safetensors file: the length of a JSON index, the index, then raw tensors."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[np.float32]

_FLOATS = {"F16": "<f2", "F32": "<f4"}


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """One at a time, so that a whole model is never in memory as float32."""
    data = np.memmap(path, dtype=np.uint8, mode="r")
    body_start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    index = json.loads(data[8:body_start].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        start, end = entry["data_offsets"]
        raw = np.asarray(data[body_start + start : body_start + end])
        yield name, _widen(raw, entry["dtype"]).reshape(entry["shape"])


def _widen(raw: NDArray[np.uint8], dtype: str) -> Tensor:
    if dtype == "BF16":
        # numpy has no bfloat16, but one is just the upper half of a float32.
        return (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
    return raw.view(_FLOATS[dtype]).astype(np.float32)
