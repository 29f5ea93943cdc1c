"""The `x-ratelimit-*` headers, as OpenAI words them."""

import math

from starlette.types import Scope

from respool.server.http.dependencies import CALLERS_DB


def rate_headers(scope: Scope) -> dict[str, str]:
    """Empty unless the request has met its key's rate limits."""
    headers = {}
    for kind, bucket in scope[CALLERS_DB].caller.rates.items() if CALLERS_DB in scope else ():
        headers[f"x-ratelimit-limit-{kind}"] = str(bucket.limit)
        headers[f"x-ratelimit-remaining-{kind}"] = str(bucket.remaining)
        headers[f"x-ratelimit-reset-{kind}"] = f"{math.ceil(bucket.seconds_to_empty)}s"
    return headers
