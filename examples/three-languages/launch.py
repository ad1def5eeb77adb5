"""Starts Redis, the sidecar and the worker, has the orchestrator handle one invoice, and stops them again."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, call


def service(name: str, **settings: str) -> dict[str, str]:
    return {**os.environ, "OTEL_SERVICE_NAME": name, **settings}


@contextmanager
def redis() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    with Popen(["redis-server", "--bind", host, "--port", str(port), "--save", ""], stdout=DEVNULL) as process:
        try:
            while not listening(host, port):
                if process.poll() is not None:
                    sys.exit("redis-server did not start")
                time.sleep(0.05)
            yield f"redis://{host}:{port}"
        finally:
            process.terminate()


def listening(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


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
def worker(redis_url: str, sidecar_url: str) -> Iterator[None]:
    environment = service("worker", REDIS_URL=redis_url, SIDECAR_URL=sidecar_url, PYTHON=sys.executable)
    with Popen(["node", "--import", "tsx", "worker.ts"], env=environment) as process:
        try:
            yield
        finally:
            process.terminate()


def main(invoice: str = "INV-20931") -> int:
    os.chdir(Path(__file__).parent)
    if not Path("node_modules/untaken").exists():
        sys.exit("the worker is not installed: run ../scripts/install-worker")
    with redis() as redis_url, sidecar() as sidecar_url, worker(redis_url, sidecar_url):
        return call([sys.executable, "orchestrator.py", invoice], env=service("orchestrator", REDIS_URL=redis_url))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
