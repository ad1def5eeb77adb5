"""Starts Redis, the sidecar and the worker, has the orchestrator handle one invoice, and stops them again."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, call
from tempfile import TemporaryDirectory


def service(name: str, **settings: str) -> dict[str, str]:
    return {**os.environ, "OTEL_SERVICE_NAME": name, **settings}


@contextmanager
def redis() -> Iterator[str]:
    """Gives the path of its socket. Redis cannot pick a free port, and one that is picked for it may be taken first."""
    with TemporaryDirectory() as folder:
        path = f"{folder}/redis"
        with Popen(["redis-server", "--port", "0", "--unixsocket", path, "--save", ""], stdout=DEVNULL) as process:
            try:
                while not listening(path):
                    if process.poll() is not None:
                        sys.exit("redis-server did not start")
                    time.sleep(0.05)
                yield path
            finally:
                process.terminate()


def listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


@contextmanager
def sidecar() -> Iterator[str]:
    built = os.environ.get("SIDECAR_BIN")
    command = [built] if built else ["cargo", "run", "--quiet", "--manifest-path", "sidecar/Cargo.toml", "--"]
    command += ["policy.toml", "127.0.0.1:0"]
    # Leaving the block closes its standard input, which stops it.
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=service("sidecar")) as process:
        url = process.stdout and process.stdout.readline().strip()
        yield url or sys.exit("the sidecar did not start")


@contextmanager
def worker(redis_path: str, sidecar_url: str) -> Iterator[None]:
    environment = service("worker", REDIS_SOCKET=redis_path, SIDECAR_URL=sidecar_url, PYTHON=sys.executable)
    with Popen(["node", "--import", "tsx", "worker.ts"], env=environment) as process:
        try:
            yield
        finally:
            process.terminate()


def main(invoice: str = "INV-20931") -> int:
    os.chdir(Path(__file__).parent)
    if not Path("node_modules/untaken").exists():
        sys.exit("the worker is not installed: run ../scripts/install-worker")
    with redis() as redis_path, sidecar() as sidecar_url, worker(redis_path, sidecar_url):
        return call([sys.executable, "orchestrator.py", invoice], env=service("orchestrator", REDIS_SOCKET=redis_path))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
