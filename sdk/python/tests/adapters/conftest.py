import pytest

from servers import Server

from .provider import Provider
from .record import RecordedRun
from .shop import Shop


@pytest.fixture(autouse=True)
def provider(_provider: Provider, monkeypatch: pytest.MonkeyPatch) -> Provider:
    """Every client, in this process or a child, reaches only the scripted model."""
    for company, url in {"OPENAI": f"{_provider.url}/v1", "ANTHROPIC": _provider.url}.items():
        monkeypatch.setenv(f"{company}_BASE_URL", url)
        monkeypatch.setenv(f"{company}_API_KEY", "none")
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    return _provider


@pytest.fixture
def record(server: Server) -> RecordedRun:
    return RecordedRun(server)


@pytest.fixture
def shop() -> Shop:
    return Shop()
