import pytest

from streampr.stream import engine, engine_bridge
from streampr.stream.engine import events, walk


@pytest.fixture
def interpreted(monkeypatch):
    """Run the engine's source, as an install without a C compiler does."""
    monkeypatch.setattr(engine_bridge, "events", events)
    monkeypatch.setattr(engine_bridge, "walk", walk)
    monkeypatch.setattr(engine, "is_compiled", lambda: False)


@pytest.fixture(params=["as installed", "interpreted"])
def either_engine(request):
    if request.param == "interpreted":
        request.getfixturevalue("interpreted")
