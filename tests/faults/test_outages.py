import pytest

from tests.faults.outages import USERS, WAYS, survive


@pytest.mark.parametrize("way", WAYS)
def test_every_door_goes_on_with_the_second_route_and_leaves_the_first_alone(way, database, tmp_path):
    dead, live = survive(way, 15, tmp_path, database=database)
    # Three failures open the breaker, and each other user may have had a call under way by then.
    assert (live, 1 <= dead < 3 + len(USERS)) == (30, True)
