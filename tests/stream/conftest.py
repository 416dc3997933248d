import pytest

from streampr.stream import engine, small, tracking
from streampr.stream.engine import events, walk


@pytest.fixture
def interpreted(monkeypatch):
    """Run the engine's source, as an install without a C compiler does."""
    monkeypatch.setattr(tracking, "events", events)
    monkeypatch.setattr(small, "walk", walk)
    monkeypatch.setattr(engine, "is_compiled", lambda: False)


@pytest.fixture(params=["as installed", "interpreted"])
def either_engine(request):
    if request.param == "interpreted":
        request.getfixturevalue("interpreted")
