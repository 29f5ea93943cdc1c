import pytest

from respool import ApiError


def to(message=None, chat="7", kind="direct", **more):
    return {"bridge": "telegram", "kind": kind, "chat": chat, "reply_to": message} | more


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        call(*arguments, **options)
    return caught.value.code
