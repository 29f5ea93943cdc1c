from random import Random

import pytest

from tests.faults.effort import seeds
from tests.faults.story import FALLBACKS, WIRES, Story

WINDOW = 8000


@pytest.mark.parametrize("seed", seeds(3))
def test_the_rules_hold_in_any_order(serve, provider, tmp_path, seed):
    provider.window, provider.rules = WINDOW, "local"  # which takes its reasoning back
    providers = {f"by-{wire}": {"url": provider.url, "wire": wire} for wire in WIRES}
    server = serve(
        upstream=None, providers=providers, model="by-chat/scripted", context_window=WINDOW, models=FALLBACKS
    )
    Story(server, provider, tmp_path, Random(seed)).tell()
    assert server.do("/api/doctor")["ok"]
