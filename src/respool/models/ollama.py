"""Asks Ollama for a model's real window. It cuts a longer prompt in silence, and lists no window with its models.

The window depends on the server's settings, its memory and the model's file, and shows only once the model is loaded.
"""

from respool.models.errors import ModelError
from respool.models.providers import Provider, Route
from respool.models.transport import Transport
from respool.models.wires import WIRES
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text

SMALLEST_DEFAULT = 4096


def full_name(model: str) -> str:
    name = model.lower()
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


async def serves(transport: Transport, provider: Provider, cards: list[JsonObject]) -> bool:
    """Whether `provider` is an Ollama. Only one that lists a tag with every model, as Ollama does, is asked."""
    has_tags = bool(cards) and all(":" in as_text(card.get("id")) for card in cards)
    return has_tags and provider.url.endswith("/v1") and "models" in await _ask(transport, provider, "ps")


async def window(transport: Transport, route: Route) -> int | None:
    """Load the model, as its first turn would. None for one that embeds, or that runs in Ollama's cloud."""
    name = full_name(route.model)
    if name.endswith((":cloud", "-cloud")):
        return None
    # Also if it is loaded already: that may be for another client, with a window that our requests do not get.
    await _ask(transport, route.provider, "generate", {"model": route.model, "stream": False})
    loaded = as_objects((await _ask(transport, route.provider, "ps")).get("models"))
    own = next((each for each in loaded if full_name(as_text(each.get("name"))) == name), {})
    return as_count(own.get("context_length")) or None


async def _ask(
    transport: Transport, provider: Provider, path: str, body: JsonObject | None = None
) -> JsonObject:
    url = f"{provider.url.removesuffix('/v1')}/api/{path}"
    try:
        return as_object(await transport.look_up(url, WIRES[provider.wire].headers(provider.key), body))
    except ModelError as error:
        if error.fault.may_pass:
            raise
        return {}  # a gateway that lets only /v1 through
