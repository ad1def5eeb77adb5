import pytest

from adapters.conftest import provider  # noqa: F401

from .lab import Payments, ReplayRunner
from .subjects import ledger as _ledger


@pytest.fixture
def lab(server, tmp_path):
    return ReplayRunner(server, tmp_path)


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER", str(tmp_path / "ledger"))
    return _ledger


@pytest.fixture
def payments(monkeypatch):
    with Payments() as payments:
        monkeypatch.setenv("PAYMENTS", payments.host)
        yield payments
        payments.shutdown()
