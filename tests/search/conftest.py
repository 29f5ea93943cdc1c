from contextlib import closing

import pytest

from respool.store.database import Database


@pytest.fixture
def db(tmp_path):
    with closing(Database(tmp_path / "respool.db")) as db:
        yield db
