"""The models that a request can name."""

import asyncio

from respool.history.keys import Caller
from respool.models.client import Models
from respool.models.providers import LOCAL, Route
from respool.sessions.core import access


async def model_names(models: Models, caller: Caller) -> dict[str, str]:
    """Each name that the caller may use, with its provider's. A provider that does not answer adds none."""
    router = models.router
    providers = [provider for provider in router.providers_in_use() if provider.name != LOCAL]
    listings = await asyncio.gather(*map(models.profiles.offered_by, providers))
    names = {name: router.route(name).provider.name for name in router.named_models()}
    for provider, cards in zip(providers, listings, strict=True):
        for card in cards:
            if isinstance(card.get("id"), str):
                names.setdefault(Route(provider, card["id"]).name, provider.name)
    return {name: provider for name, provider in names.items() if access.allows_model(caller, router, name)}
