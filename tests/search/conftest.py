from contextlib import closing

import pytest

from respool.store.sqlite import SqliteDatabase


@pytest.fixture
def db(tmp_path):
    with closing(SqliteDatabase(tmp_path / "respool.db")) as db:
        yield db
