import asyncio
from contextlib import closing

import pytest

from tests.workspace.bench import Bench


@pytest.fixture
def bench(tmp_path):
    with asyncio.Runner() as runner, closing(Bench(tmp_path, runner)) as bench:
        yield bench
