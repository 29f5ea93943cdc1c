from tests.agents.conftest import pytest_runtest_setup  # noqa: F401  (skips where the agents are not installed)
from tests.tracing.conftest import collector, traced  # noqa: F401
