"""An image or a signature that a provider will not take becomes a recorded mask, and never wedges a chain."""

import pytest

from tests.scripted import Call, Failure, Reply
from tests.support.compacting import extends, refusals, summaries
from tests.support.helpers import WEATHER, image, png, user


@pytest.fixture
def server(serve, provider):
    provider.window = None
    return serve(wire="anthropic")


def test_an_oversized_image_becomes_a_note_and_is_kept(server, provider):
    data = png(padding=6_000_000)
    first = server.ask([user([image(data)])])
    assert (first.warnings, server.ask("next", first).text, refusals(provider)) == (
        ["image_hidden"],
        "ok",
        [],
    )
    entry = server.entries(first.session)[0]
    handle = entry["images"][0]["handle"]
    assert handle in provider.requests[-1].text
    assert server.http.get(f"/api/entries/{entry['id']}/blobs/{handle}").content == data


def test_a_large_image_gives_way_once_there_are_many(server, provider):
    last = server.ask([user([image(png(2100, 10))])])
    for count in range(1, 111):
        last = server.ask([user([image(png(count))])], last)
    counts = [len(request.images) for request in provider.requests]
    assert (refusals(provider), counts[19:22], max(counts)) == ([], [20, 20, 21], 100)
    assert len(server.entries(last.session, "mask")) == 2


def test_a_corrupt_image_is_hidden_and_its_neighbour_is_not(server, provider):
    first = server.ask([user([image(png()), image(b"not really a PNG")])])
    server.restart()
    server.ask("next", first)
    assert (first.warnings, len(refusals(provider)), len(provider.requests[-1].images)) == (
        ["image_hidden"],
        1,
        1,
    )
    assert extends(provider.requests[-1], provider.requests[-2])


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, "image input is not supported"),
        Failure(413, "request too large", type="request_too_large"),
    ],
)
def test_images_are_shed_until_the_provider_takes_the_request(server, provider, failure):
    last = None
    for count in range(1, 6):
        last = server.ask([user([image(png(count))])], last)
    provider.respond = lambda request: failure if request.images else Reply("ok")
    assert (server.ask("next", last).text, summaries(provider)) == ("ok", [])


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
def test_a_signature_that_is_refused_is_stripped_once_and_for_good(serve, provider, wire):
    server, settings = serve(wire=wire), {"tools": [WEATHER], "reasoning": {"effort": "low"}}
    provider.script(Reply(calls=[Call("weather")], reasoning="I should look."))
    asked = server.ask("Weather?", **settings)
    provider.issued.clear()
    answered = server.ask(asked.outputs("snow"), asked, **settings)
    server.restart()
    assert server.ask("Thanks.", answered, **settings).text == "ok"
    assert len(refusals(provider)) == 1
