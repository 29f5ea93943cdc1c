from functools import partial

import pytest

pytest.register_assert_rewrite("tests.agents.bench")

from tests.agents.bench import PROGRAMS, start_bench  # noqa: E402
from tests.agents.setups import names, real  # noqa: E402

REAL = [real(name) for name in names()]


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_agents") and not PROGRAMS:
        pytest.skip("needs the real agents: run scripts/install-agents DIR, and set RESPOOL_TEST_AGENTS=DIR")


def pytest_generate_tests(metafunc):
    """A test that takes `any_agent` or `external_agent` runs for each. Others choose with `bench_for`."""
    for fixture, agents in {"any_agent": ["builtin", *REAL], "external_agent": REAL}.items():
        if fixture in metafunc.fixturenames:
            metafunc.parametrize(fixture, agents, indirect=True)


@pytest.fixture
def bench_for(provider, folder, request):
    return partial(start_bench, request)


@pytest.fixture
def any_agent(bench_for, request):
    return bench_for(request.param)


@pytest.fixture
def external_agent(bench_for, request):
    return bench_for(request.param)
