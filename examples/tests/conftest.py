"""A real server, a way to run an example against it, and a copy of refund-ci to edit."""

import json
import os
import re
import shutil
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from urllib.request import Request, urlopen

import pytest

EXAMPLES = Path(__file__).parent.parent


@dataclass
class Run:
    server: str
    id: str
    stdout: str
    stderr: str

    def rows(self, sql: str) -> list[list[object]]:
        body = json.dumps({"sql": sql}).encode()
        with urlopen(Request(f"{self.server}/api/v1/sql", body, {"content-type": "application/json"})) as response:
            return [list(row.values()) for row in json.load(response)]


@pytest.fixture
def server(tmp_path: Path) -> Iterator[str]:
    """One for each test, so that a query sees all that the example sent, and nothing else."""
    addresses = ["--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]
    with Popen([os.environ["UNTAKEN_BIN"], "serve", "--data", tmp_path, *addresses], stdout=PIPE, text=True) as process:
        try:
            yield re.search(r"http://[\d.:]+", process.stdout.readline())[0]
        finally:
            process.kill()


@pytest.fixture
def run(server: str):
    def run(example: str, command: str | None = None) -> Run:
        """Runs `command`, or else the one in the example's README."""
        folder = EXAMPLES / example
        command = command or re.search(r"```sh\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
        environment = {key: value for key, value in os.environ.items() if not key.startswith(("OTEL_", "UNTAKEN_"))}
        environment["UNTAKEN_ENDPOINT"] = server
        pipes = {"stdout": PIPE, "stderr": PIPE, "text": True}
        with Popen(command, shell=True, cwd=folder, env=environment, start_new_session=True, **pipes) as process:
            try:
                stdout, stderr = process.communicate(timeout=300)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == 0, stderr
        return Run(server, re.search(r"^untaken show (\w+)$", stdout, re.MULTILINE)[1], stdout, stderr)

    return run


@pytest.fixture(scope="session")
def scripted_model() -> Iterator[str]:
    with Popen([sys.executable, EXAMPLES / "refund-ci/scripted_model.py", "0"], stdout=PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


@dataclass
class Repository:
    root: Path
    environment: dict[str, str]

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def shell(self, script: str, exits: int = 0, **variables: str) -> str:
        options = {"cwd": self.root, "env": self.environment | variables, "stdout": PIPE, "stderr": STDOUT}
        with Popen(["bash", "-ec", script], text=True, **options) as process:
            output = process.communicate()[0]
        assert process.returncode == exits, output
        return output


@pytest.fixture
def repository(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Repository]:
    """It has `untaken` on its PATH, and no key. Its server and its model are at a port that refuses connections."""
    folder = tmp_path_factory.mktemp("refund-ci")
    (folder / "bin").mkdir()
    (folder / "bin/untaken").symlink_to(os.environ["UNTAKEN_BIN"])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        environment = {
            "PATH": os.pathsep.join([str(folder / "bin"), *os.get_exec_path()]),
            "PYTHONPATH": os.environ["PYTHONPATH"],
            "PYTHONDONTWRITEBYTECODE": "1",
            "HOME": str(folder),
            "UNTAKEN_ENDPOINT": nowhere,
            "OPENAI_BASE_URL": nowhere,
        }
        yield Repository(shutil.copytree(EXAMPLES / "refund-ci", folder / "repository"), environment)
