"""The files that a message names, and their completion."""

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from respool import Client
from respool.cli.terminal import attachments
from respool.cli.terminal.attachments import Attachments, stored_input
from respool.cli.terminal.completion import ChatCompleter
from respool.errors import InvalidRequest
from respool.text import to_base64
from tests.support.helpers import png
from tests.support.server import TOKEN

SHOT = "Ann's shot (1)\u202fPM.PNG"
IMAGE = {"type": "input_image", "image_url": to_base64(png(2, 2), "data:image/png;base64,")}


def attached(text, folder):
    parts = Attachments().input_for(text, folder)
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


def test_a_name_counts_in_a_quotation_and_before_a_line_number_but_not_in_code(tmp_path):
    for name in ("a.py", "b.py", "c.py", "logo.png"):
        (tmp_path / name).write_text("x")
    assert attached("""Do "fix @a.py first", then @b.py:12-20 and @c.py's test""", tmp_path) == [
        "a.py",
        "b.py",
        "c.py",
    ]
    assert attached("`rm logo.png @a.py -f` and\n```\n@b.py\n```", tmp_path) == []


def test_a_stored_message_is_sent_again_whole_however_often_it_is_taken_back(
    server, session, provider, folder
):
    (folder / "here.txt").write_text("on the disk")
    files = {"far away.txt": "héllo".encode(), "here.txt": b"on the disk", "a.pdf": b"%PDF-1.4"}
    parts = [{"type": "input_text", "text": "See @here.txt"}, IMAGE]
    parts += [
        {"type": "input_file", "filename": name, "file_data": to_base64(data)} for name, data in files.items()
    ]
    session.say(parts)
    texts = []
    with Client(server.url, TOKEN) as client:
        for chat in (Attachments(), Attachments()):
            texts.append(chat.text_for(stored_input(client, session.entries("user")[-1]["id"]), folder))
            session.say(chat.input_for(texts[-1], folder))
    last = provider.requests[-1]
    assert texts[0] == texts[1]
    assert (len(last.images), last.text.count("héllo"), last.text.count("on the disk")) == (3, 3, 3)
    assert last.raw.decode().count(to_base64(files["a.pdf"])) == 3


def test_too_much_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(attachments, "MAX_BYTES", 5)
    for name in "ab":
        (tmp_path / name).write_text("abc")
    with pytest.raises(InvalidRequest, match="With b, the files are over 5 B"):
        Attachments().input_for("@a @b", tmp_path)


def test_what_is_completed_outside_a_repository_names_its_file(tmp_path):
    names = ["note", 'a "note" \\ 2.md', "deep/it's a note", ".hidden/note"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    offered = ChatCompleter(dict, lambda: tmp_path).get_completions(Document("see @NOTE"), CompleteEvent())
    assert attached("".join(each.text for each in offered), tmp_path) == names[:3]
