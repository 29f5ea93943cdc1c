"""How the name of a model finds its provider."""

import pytest

from respool.config import Settings
from respool.errors import InvalidRequest, SetupError
from respool.models.router import Router

KEYS = {"OPENAI_API_KEY": "a", "OPENROUTER_API_KEY": "b"}


def resolve(name, environment=KEYS, **settings):
    route = Router(Settings(**settings), environment).resolve(name)
    return route.provider.name, route.model


def test_a_prefix_chooses_the_provider():
    assert resolve("openrouter/meta/llama") == ("openrouter", "meta/llama")
    assert resolve("ollama/qwen3:4b") == ("ollama", "qwen3:4b")


def test_a_bare_name_goes_to_the_default_provider():
    assert resolve("some/model") == ("openai", "some/model")
    assert resolve("qwen3", model="ollama/llama") == ("ollama", "qwen3")
    assert resolve("qwen3", model="ollama/llama", default_provider="openrouter") == ("openrouter", "qwen3")


def test_an_upstream_gets_every_name_unchanged():
    assert resolve("openai/gpt", upstream="http://127.0.0.1:1/v1") == ("upstream", "openai/gpt")


def test_with_nothing_configured_the_default_is_the_embedded_model():
    assert resolve(None, {}) == resolve("default", {}) == ("local", "default")


@pytest.mark.parametrize(
    ("name", "environment", "advice"),
    [
        ("anthropic/claude", KEYS, "ANTHROPIC_API_KEY"),
        ("gpt-5", {}, "started with local/default"),
        ("local/someone/model", KEYS, "--model"),
        ("local//some/file.gguf", {}, "--model"),
        (None, KEYS, "--model"),
    ],
)
def test_a_model_that_cannot_be_used_says_what_to_do(name, environment, advice):
    with pytest.raises(InvalidRequest, match=advice) as raised:
        resolve(name, environment)
    assert raised.value.param == "model"


@pytest.mark.parametrize("settings", [{"default_provider": "nope"}, {"providers": {"nope": {}}}])
def test_an_unknown_provider_in_the_config_is_named(settings):
    with pytest.raises(SetupError, match="nope"):
        Router(Settings(**settings), {})


def test_a_provider_and_an_alias_from_the_config(serve, provider, monkeypatch):
    provider.key = "work-key"
    monkeypatch.setenv("WORK_KEY", "work-key\n")
    for preset_key in ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER"):
        monkeypatch.delenv(f"{preset_key}_API_KEY", raising=False)
    work = {"url": provider.url + "/", "key_env": "WORK_KEY"}
    server = serve(upstream=None, model="fast", providers={"work": work}, aliases={"fast": "work/small"})
    assert server.ask("hi", model="fast")["model"] == "fast"
    assert provider.requests[-1].model == "small"
    assert [model.id for model in server.sdk.models.list()] == ["fast", "work/scripted"]
