"""How hard the random tests try. `RESPOOL_TEST_EFFORT=50` makes them fifty times as long, with new seeds."""

import os

EFFORT = int(os.environ.get("RESPOOL_TEST_EFFORT", "1"))


def seeds(count):
    return range(count * EFFORT)
