"""Our price for a call that another program made."""

import asyncio
from dataclasses import replace
from functools import lru_cache

from respool.config import Settings
from respool.history.usage import Charge
from respool.models import catalog

_listing = lru_cache(maxsize=256)(catalog.look_up_name)


def with_price(settings: Settings, charge: Charge) -> Charge:
    """A cost that the program recorded wins over ours. This blocks."""
    if charge.usage is None or charge.recorded_cost_usd is not None:
        return replace(charge, cost_usd=charge.recorded_cost_usd)
    configured = settings.models.get(charge.model)
    rates = configured and configured.price
    price = catalog.fixed_price(rates) if rates else _listing(charge.model).price
    return replace(charge, cost_usd=price(charge.usage))


async def priced(settings: Settings, charge: Charge) -> Charge:
    return await asyncio.to_thread(with_price, settings, charge)
