"""The files that a message names, and their completion."""

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from respool.cli.terminal import attachments
from respool.cli.terminal.attachments import with_attachments
from respool.cli.terminal.completion import ChatCompleter
from respool.errors import InvalidRequest

SHOT = "Ann's shot (1)\u202fPM.PNG"


def attached(text, folder):
    parts = with_attachments(text, folder)
    if parts == text:
        return []
    assert parts[0]["text"] == text
    return [part.get("filename") or part["image_url"].partition(";")[0] for part in parts[1:]]


def test_an_image_is_found_however_a_terminal_pastes_its_path(tmp_path):
    path = tmp_path / SHOT
    path.write_bytes(b"\x89PNG\r\n\x1a\n")
    for pasted in (
        f'"{path}"',
        f"'{tmp_path}/Ann'\\''s shot (1)\u202fPM.PNG'",
        f"{tmp_path}/Ann\\'s\\ shot\\ \\(1\\)\u202fPM.PNG",
        path.as_uri(),
        f'@"{SHOT}"',
    ):
        assert attached(f"What's in {pasted}? It's odd.", tmp_path) == ["data:image/png"], pasted


def test_only_a_file_that_is_there_goes_along_and_only_once(tmp_path):
    for name in ("a.py", "b.py", "empty"):
        (tmp_path / name).write_text(name.removesuffix("empty"))
    assert attached("See @a.py, (@empty) and @./a.py.", tmp_path) == ["./a.py", "empty"]
    words = f"b.py me@b.py `@b.py` @property @. @~nobody/x @{'x' * 5000} @\0 gone.png @/dev/zero"
    assert attached(words, tmp_path) == []


def test_too_much_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_BYTES", 5)
    for name in "ab":
        (tmp_path / name).write_text("abc")
    with pytest.raises(InvalidRequest, match="With b, the files are over 5 B"):
        with_attachments("@a @b", tmp_path)


def test_what_is_completed_outside_a_repository_names_its_file(tmp_path):
    names = ["note", 'a "note" \\ 2.md', "deep/it's a note", ".hidden/note"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    offered = ChatCompleter(dict, lambda: tmp_path).get_completions(Document("see @NOTE"), CompleteEvent())
    assert attached("".join(each.text for each in offered), tmp_path) == names[:3]
