"""A request's setup as one route can take it."""

from dataclasses import replace

from respool.errors import InvalidRequest
from respool.history.keys import Caller
from respool.history.runs import Notice
from respool.history.usage import Terms, Usage
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Setup
from respool.models.wires.base import PRICED_TIERS
from respool.models.wires.unsent import dropped_code


def setup_for(route: Route, profile: Profile, setup: Setup, caller: Caller) -> tuple[Setup, list[Notice]]:
    """`setup` without what `route` cannot be asked for, and a warning of each such thing. Raises if it is vital."""
    notices = []
    if setup.hosted and route.provider.wire != "responses":
        notices.append(_no_hosted_tools(setup, route))
        setup = replace(setup, hosted=())
    if caller.key and caller.key.max_usd is not None and _is_unpriced(setup.options.service_tier, profile):
        notices.append(_no_such_tier(setup, route))
        setup = replace(setup, options=replace(setup.options, service_tier=None))
    return setup, notices


def _no_hosted_tools(setup: Setup, route: Route) -> Notice:
    options = setup.options
    kinds = ", ".join(dict.fromkeys(tool["type"] for tool in setup.hosted))
    message = (
        f"{route.name} is reached by the {route.provider.wire} wire, which has no hosted tools: {kinds}."
    )
    others = [
        tool for tool in setup.tools if options.allowed_tools is None or tool.name in options.allowed_tools
    ]
    if options.forced_hosted or (options.tool_choice == "required" and not others):
        raise InvalidRequest(message, param="tool_choice", code="unsupported_tool")
    return Notice("hosted_tool_dropped", message)


def _is_unpriced(tier: str | None, profile: Profile) -> bool:
    """A call without a price counts as free, so asking for such a tier would get round a key's spending limit."""
    some = Usage(input=1)
    if tier not in PRICED_TIERS or profile.price(some) is None:
        return False
    return profile.price(some, Terms(service_tier=tier)) is None


def _no_such_tier(setup: Setup, route: Route) -> Notice:
    tier = setup.options.service_tier
    message = f"A key with a spending limit cannot use the tier {tier} of {route.name}: its price is unknown."
    if setup.verbatim_on(route.provider.wire):
        raise InvalidRequest(message, param="service_tier", code="invalid_value")
    return Notice(dropped_code("service_tier"), message)
