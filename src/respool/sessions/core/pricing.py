"""Our price for a call that another program made."""

import asyncio
from dataclasses import replace

from respool.config import Settings
from respool.history.usage import Charge
from respool.models import catalog


def with_price(settings: Settings, charge: Charge) -> Charge:
    """A cost that the program recorded wins over ours. This blocks."""
    if charge.usage is None or charge.recorded_cost_usd is not None:
        return replace(charge, cost_usd=charge.recorded_cost_usd)
    price = catalog.price_by_name(settings, charge.model)
    return replace(charge, cost_usd=price(charge.usage, charge.terms, charge.created_at))


async def priced(settings: Settings, charge: Charge) -> Charge:
    return await asyncio.to_thread(with_price, settings, charge)
