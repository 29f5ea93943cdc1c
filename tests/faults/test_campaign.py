"""Each part of the campaign holds its own checks."""

import pytest

from tests.faults import campaign
from tests.support.disks import needs_own_mounts

pytestmark = pytest.mark.slow


def test_nothing_acknowledged_is_lost_to_a_kill(database, tmp_path):
    assert "none lost" in campaign.kills(tmp_path, 4, database)


@needs_own_mounts
def test_nothing_acknowledged_is_lost_to_a_full_disk(tmp_path):
    assert "none lost" in campaign.full_disk(tmp_path, 4)


def test_the_soak_fails_on_growth(tmp_path, monkeypatch):
    monkeypatch.setattr(campaign, "MAX_GROWTH_MB", -50)
    with pytest.raises(AssertionError, match="MB, descriptors and threads went from"):
        campaign.soak(tmp_path, seconds=3)
