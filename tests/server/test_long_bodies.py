"""A body of megabytes, which is read, stored and sent on in steps, arrives as it was sent."""

import base64

import pytest

from respool.long_json import LONG_BYTES
from tests.support.helpers import user

TEXT = 'é "😀" \\ ' + "long " * (LONG_BYTES // 5)
PDF = base64.b64encode(b"%PDF-" + bytes(range(256)) * 1000).decode()


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_a_long_turn_is_sent_whole_and_the_next_extends_it(wire, serve, provider):
    provider.window = 10**7
    server = serve(wire=wire, context_window=provider.window)
    file = {"type": "input_file", "filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}
    first = server.ask([user([{"type": "input_text", "text": TEXT}, file])])
    second = server.ask("two", previous_response_id=first["id"])
    server.ask("three", previous_response_id=second["id"])
    bodies = [request.body for request in provider.requests]
    sent = [body.get("messages") or body["input"] for body in bodies]
    assert [len(each) for each in sent] == [1, 3, 5]
    for messages in sent:
        text, attached = messages[0]["content"]
        assert (text["text"] == TEXT, f"{PDF}'" in str(attached)) == (True, True)
