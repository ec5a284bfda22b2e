"""Fixtures for every test."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data sets that are not bundled."""
    folder = os.environ.get("TERMSIFT_REFERENCE_DATA")
    if not folder:
        pytest.skip("TERMSIFT_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture
def small_chunks(monkeypatch):
    """A new store gets chunks of a few dozen replications, in forked processes too."""
    monkeypatch.setattr("termsift.store.grid.CHUNK_BYTES", 10_000)
    monkeypatch.setenv("TEST_CHUNK_BYTES", "10000")


@pytest.fixture
def no_sample(monkeypatch):
    """A resume recomputes nothing that is stored, so that a function's calls can be counted."""
    monkeypatch.setattr("termsift.running.drift.CELLS_TRIED", 0)
    monkeypatch.setenv("TEST_CELLS_TRIED", "0")
