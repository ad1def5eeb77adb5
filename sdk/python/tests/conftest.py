import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

import untaken
from adapters.provider import Provider
from servers import Server

SOURCE = Path(__file__).parents[1] / "src"
# The source, except under scripts/test-newest, which installs the package.
IMPORTED_FROM = Path(untaken.__file__).parents[1]
STARTUP = Path(__file__).parent / "startup"

for name in [name for name in os.environ if name.startswith(("OTEL_", "UNTAKEN_"))]:
    if name not in ("UNTAKEN_BIN", "UNTAKEN_TEST_ALL"):
        del os.environ[name]
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", OPENAI_AGENTS_DISABLE_TRACING="1")


@pytest.fixture(scope="session", autouse=True)
def server(tmp_path_factory):
    """One real server, to which this process and its children record."""
    server = Server(tmp_path_factory.mktemp("data"))
    os.environ["UNTAKEN_ENDPOINT"] = server.url
    os.environ["PYTHONPATH"] = os.pathsep.join([str(IMPORTED_FROM), str(STARTUP)])
    untaken.init()
    yield server
    untaken.flush()
    server.stop()


@pytest.fixture(scope="session")
def _provider():
    """One for every folder of tests, since the apps keep their clients, and so its address."""
    with Provider() as provider:
        yield provider
        provider.shutdown()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Built by way of the source archive, so that a file missing from either shows."""
    folder = tmp_path_factory.mktemp("dist")
    build = ["build", "--quiet", "--python", sys.executable, "--out-dir", folder, SOURCE.parent]
    subprocess.run([sys.executable, "-m", "uv", *build], check=True)
    (wheel,) = folder.glob("*-py3-none-any.whl")
    return wheel


@pytest.fixture(scope="session")
def python(wheel, tmp_path_factory):
    """A Python outside the checkout, with the wheel installed and its dependencies borrowed from this one."""
    venv = tmp_path_factory.mktemp("venv")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv, "--no-deps", "--compile-bytecode", wheel], check=True)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return venv / "bin/python"


@pytest.fixture
def script(tmp_path):
    """Runs Python source in a process of its own. A variable set to `None` is unset."""

    def run(source, *arguments, **variables):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source))
        env = {name: value for name, value in {**os.environ, **variables}.items() if value is not None}
        done = subprocess.run([sys.executable, path, *arguments], env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done

    return run
