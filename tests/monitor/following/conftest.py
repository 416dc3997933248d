import math

import pytest

from streampr.monitor.following.tuning import FOLLOWING


@pytest.fixture(autouse=True)
def _folders_are_listed_at_every_read(monkeypatch):
    monkeypatch.setattr(FOLLOWING, "listing_share", math.inf)
