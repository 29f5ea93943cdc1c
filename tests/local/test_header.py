import struct

import pytest

from respool.models.local import header


def text(value: bytes) -> bytes:
    return struct.pack("<Q", len(value)) + value


HEADER = b"".join(
    [
        struct.pack("<4sIQQ", b"GGUF", 3, 0, 4),
        text(b"general.architecture") + struct.pack("<I", 8) + text(b"llama"),
        text(b"general.tags") + struct.pack("<IIQ", 9, 8, 2) + text(b"chat") + text(b"small"),
        text(b"llama.rope.scaling.original_context_length") + struct.pack("<II", 4, 512),
        text(b"llama.context_length") + struct.pack("<II", 4, 4096),
    ]
)


def test_the_training_window_is_found_among_other_keys(tmp_path):
    (tmp_path / "m.gguf").write_bytes(HEADER)
    assert header.training_window(tmp_path / "m.gguf") == 4096


@pytest.mark.parametrize("content", [b"GGUF", HEADER[:60], HEADER[:-1], b"GGUF" + b"\xff" * 100])
def test_a_damaged_header_has_no_window(tmp_path, content):
    (tmp_path / "m.gguf").write_bytes(content)
    assert header.training_window(tmp_path / "m.gguf") is None
