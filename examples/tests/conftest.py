"""A real server, and a way to run an example against it."""

import json
import os
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen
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
