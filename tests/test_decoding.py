"""Text files read the same in each encoding that a byte order mark announces."""

import pytest

from respool.text import decode
from respool.tools.documents import Document

TEXT = "caf\u00e9 \U0001f600\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_mark_chooses_the_encoding_and_is_dropped(encoding: str) -> None:
    assert decode(f"\ufeff{TEXT}".encode(encoding)) == TEXT


def test_a_file_without_a_mark_must_be_utf8() -> None:
    assert decode(TEXT.encode()) == TEXT
    with pytest.raises(UnicodeDecodeError):
        decode(b"caf\xe9")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_the_file_tools_write_a_file_back_in_its_own_encoding(encoding: str) -> None:
    data = f"\ufeff{TEXT}".encode(encoding)
    document = Document.decode(data)
    assert (document.text, document.encode()) == (TEXT, data)
