"""Seeded property tests, and fixtures for what a machine may lack."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def lacking(reason):
    """CI installs everything, so there a missing piece is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of published labels, scores and answers, which keep their own licences."""
    folder = os.environ.get("STREAMPR_REFERENCE_DATA")
    if not folder:
        lacking("STREAMPR_REFERENCE_DATA does not name the folder of published data")
    return Path(folder)


@pytest.fixture(scope="session")
def program():
    """Find a program on PATH: `program("chromium")`."""
    return lambda name: shutil.which(name) or lacking(f"{name} is not installed")
