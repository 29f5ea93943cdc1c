"""A check of a model: real calls that belong to no session, and leave only their cost."""

from dataclasses import dataclass

from respool.history.usage import Charge, Usage
from respool.models.client import Models
from respool.models.probe import Finding, Probe
from respool.models.providers import LOCAL, Route
from respool.store.db.database import Database
from respool.store.tables import ledger
from respool.tasks import uninterrupted

_AGENT = "doctor"


@dataclass(frozen=True, slots=True)
class CheckedModel:
    """What a check found, and what it was charged."""

    route: Route
    findings: list[Finding]
    charges: list[Charge]
    window: int | None
    has_price: bool


async def check_model(db: Database, models: Models, name: str, timeout_seconds: float) -> CheckedModel:
    route = models.router.resolve(name)
    charges: list[Charge] = []
    try:
        findings = await Probe(models, route, charges.append, timeout_seconds).run()
    finally:
        if charges:
            await uninterrupted(
                db.write(lambda tx: ledger.record(tx, charges, None, None, _AGENT), is_vital=True)
            )
    # Without a model that loads there is no profile, and asking for one would load it again.
    if route.provider.name == LOCAL and not charges:
        return CheckedModel(route, findings, charges, window=None, has_price=True)
    profile = await models.profiles.of(route)
    costs = [profile.price(Usage(input=1, output=1)), *(each.cost_usd for each in charges)]
    has_price = any(cost is not None for cost in costs)
    return CheckedModel(route, findings, charges, profile.window, has_price)
