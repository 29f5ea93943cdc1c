"""What Respool finds out about a model before its first turn: its price, its window and its input cap."""

import asyncio
import threading
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest

from respool.config import Settings
from respool.history.usage import Terms, Usage
from respool.models import catalog, profiles
from respool.models.providers import Provider, Route
from tests.scripted.listing import ListingProvider

pytestmark = pytest.mark.anyio

OLLAMA = [{"id": "qwen3:latest", "owned_by": "library"}, {"id": "me/coder:7b", "owned_by": "me"}]


@pytest.fixture
def provider():
    with ListingProvider() as provider:
        yield provider


@pytest.fixture
def profiles_with(new_transport, provider, monkeypatch):
    """A function from a model's name to its profile, under these settings."""
    monkeypatch.setattr(profiles, "FIRST_PAUSE_SECONDS", 0)

    def start(**settings):
        known = profiles.Profiles(Settings(**settings), new_transport(), None)
        return lambda model: known.of(Route(Provider("upstream", provider.url), model))

    return start


@pytest.mark.parametrize(
    ("maker", "name", "cost"),
    [
        ("openrouter", "openai/gpt-5:nitro", "11.25"),
        ("openrouter", "openai/gpt-5:floor:exacto", "11.25"),
        ("openrouter", "openai/gpt-5:free:nitro", "0"),
        ("openrouter", "openai/gpt-5:online", None),
        ("openrouter", "openai/gpt-5:free:online", None),
        (None, "claude-sonnet-4-5:online", None),
        ("google", "models/gemini-2.5-flash", "2.8"),
    ],
)
def test_a_variant_of_a_name_has_its_price(maker, name, cost):
    price = catalog.look_up_name(name, maker).price(Usage(input=1000, output=1000))
    assert price == (cost and Decimal(cost) / 1000)


@pytest.mark.parametrize(
    ("model", "card", "settings", "limits"),
    [
        ("gpt-5", {}, {}, (400_000, 272_000)),
        ("gpt-5.4", {}, {}, (1_050_000, 922_000)),
        ("gpt-4o", {}, {}, (128_000, None)),
        ("gpt-5", {}, {"models": {"gpt-5": {"context_window": 380_000}}}, (380_000, None)),
        (
            "openai/gpt-5-mini:nitro",
            {"id": "openai/gpt-5-mini", "context_length": 400_000},
            {},
            (400_000, 272_000),
        ),
        ("own", {"id": "models/own", "context_window": 9000, "max_input_tokens": 6000}, {}, (9000, 6000)),
        ("own", {"max_input_tokens": 6000}, {}, (6000, None)),
        (
            "own",
            {"capabilities": {"limits": {"max_context_window_tokens": 9000, "max_prompt_tokens": 6000}}},
            {},
            (9000, 6000),
        ),
    ],
)
async def test_the_window_and_the_input_cap(profiles_with, provider, model, card, settings, limits):
    provider.cards = [{"id": "other"}, {"id": model} | card]
    profile = await profiles_with(**settings)(model)
    assert (profile.window, profile.input_cap) == limits


@pytest.mark.parametrize(("offered", "listed"), [(45, 45), (1100, 1000)])
def test_a_paged_list_is_read_to_its_end_or_its_limit(serve, provider, offered, listed):
    provider.cards = [{"id": f"m{number}"} for number in range(offered)]
    names = [model.id for model in serve(wire="anthropic").sdk.models.list()]
    assert names == ["scripted", *(f"m{number}" for number in range(listed))]


def test_ollama_never_gets_more_than_its_window(serve, provider):
    provider.cards, provider.ollama_status, provider.rules, provider.window = OLLAMA, 200, "ollama", 4096
    server = serve(upstream=None, providers={"ollama": {"url": provider.url}}, model="ollama/qwen3")
    refused = server.post(input="word " * 5000)
    assert (refused.status_code, provider.requests) == (400, [])
    assert "window of 4096 tokens" in refused.text


@pytest.mark.parametrize(
    ("model", "settings", "status", "window"),
    [
        ("Qwen3", {}, 200, 4096),
        ("me/coder:7b", {"context_window": 32_768}, 200, 4096),
        ("me/coder:7b", {"context_window": 2048}, 200, 2048),
        ("me/coder:7b", {"context_window": 32_768}, 403, 32_768),
    ],
)
async def test_the_window_is_that_with_which_ollama_loads_the_model(
    profiles_with, provider, model, settings, status, window
):
    provider.cards, provider.ollama_status, provider.window = OLLAMA, status, 4096
    provider.loaded = {"qwen3:latest": 64_000}  # by another client
    assert (await profiles_with(**settings)(model)).window == window


async def test_a_model_that_is_pulled_later_gets_its_window(profiles_with, provider):
    provider.cards, provider.ollama_status, provider.window = OLLAMA[1:], 200, 4096
    profile_of = profiles_with()
    assert (await profile_of("qwen3")).window is None
    provider.cards = OLLAMA
    assert await described(profile_of, "qwen3") == 4096


async def described(profile_of, model):
    async with asyncio.timeout(10):
        while not (await profile_of(model)).window:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return (await profile_of(model)).window


@pytest.mark.parametrize("status", [401, 429, 503])
async def test_a_profile_from_an_outage_is_completed_and_keeps_its_lessons(profiles_with, provider, status):
    provider.cards = [{"id": "own", "owned_by": "llamacpp", "meta": {"n_ctx": 2048}}]
    provider.listing_status = status
    profile_of = profiles_with()
    early = await profile_of("own")
    assert (early.window, early.dialect.alternates) == (None, False)
    early.dialect = replace(early.dialect, takes_sampling=False)
    provider.listing_status = 200
    assert await described(profile_of, "own") == 2048
    listings = provider.listings
    dialect = (await profile_of("own")).dialect
    assert (dialect.alternates, dialect.takes_sampling, provider.listings) == (True, False, listings)


async def test_a_provider_without_a_list_is_asked_once(profiles_with, provider):
    provider.listing_status = 404
    profile_of = profiles_with()
    await asyncio.gather(profile_of("own"), profile_of("own"))
    await profile_of("own")
    assert provider.listings == 1


async def test_turns_do_not_wait_for_a_silent_provider_again(profiles_with, provider, monkeypatch):
    provider.cards, provider.listing_gate = [{"id": "own", "context_length": 2048}], threading.Event()
    profile_of = profiles_with()
    with monkeypatch.context() as patch:
        patch.setattr("respool.models.transport.LOOKUP_SECONDS", 0.3)
        await profile_of("own")
    later = asyncio.ensure_future(profile_of("own"))
    await asyncio.sleep(0)
    assert later.result().window is None
    provider.listing_gate.set()
    assert await described(profile_of, "own") == 2048


@pytest.mark.parametrize("prompt", [1000, 500_000])
def test_every_listed_price_is_the_one_that_genai_prices_works_out(prompt):
    usage, moment = Usage(prompt, 30_000, 7000, 900), datetime(2026, 12, 1, tzinfo=UTC)
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=30_000,
        cache_write_tokens=7000,
        cache_write_1h_tokens=2000,
        output_tokens=900,
    )
    for provider in genai_prices.data_snapshot.get_snapshot().providers:
        for model in provider.models:
            try:
                expected = model.get_prices(moment).calc_price(counts)["total_price"]
            except ValueError:
                expected = None
            price = catalog._listed_price(model, usage, Terms(2000), int(moment.timestamp()) * 1000)
            assert price == expected, model.id
