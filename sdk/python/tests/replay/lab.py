"""Records a run, exports it, and plays it again through the real binary."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from adapters.record import RecordedRun

_STOCK = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter("{url}/v1/traces")))
"""


def _environment():
    return {**os.environ, "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parents[1])])}


class ReplayRunner:
    def __init__(self, server, folder):
        self._server = server
        self._numbers = count()
        self.folder = folder
        # The ledger is here, and must show a write that the SDK lets through.
        self.sandbox = ["--allow-write", folder]

    def record(self, run, *flags):
        """The fixture of the last run that `run()` makes."""
        record = RecordedRun(self._server)
        run()
        path = self.folder / f"fixture-{next(self._numbers)}.json"
        done = self._untaken("fixture", record.run_ids()[0], *flags, "-o", path, "--data", self._server.data)
        assert done.returncode == 0, done.stderr
        return Fixture(self, path)

    def record_stock(self, *lines):
        """As `record`, for a script that has only OpenTelemetry's own exporter."""
        source = "\n".join([_STOCK.format(url=self._server.url), *lines])
        return self.record(lambda: subprocess.run([sys.executable, "-c", source], env=_environment(), check=True))

    def assert_never_resampled(self, provider, run, entry, why):
        """Records one call of a model, and checks that a rollout which would make it live stops first."""
        provider.play("Done.")
        fixture = self.record(run)
        provider.play()

        report = fixture.replay(entry, "--resample", "model", "--rollouts", 1)

        assert why in str([report["end"], report["undecided"]]), report
        assert provider.requests == []

    def run(self, command, path, entry, flags, variables, through="untaken"):
        runner = [sys.executable, "-m", through, entry if ".py:" in entry else f"replay.subjects.{entry}"]
        options = ["--jobs", "1", "--data", self._server.data, *self.sandbox]
        return self._untaken(command, path, *flags, *options, "--", *runner, **variables)

    def measure(self, command, path, entry, flags, variables, through="untaken"):
        done = self.run(command, path, entry, ["--json", *flags], variables, through)
        if not done.stdout:
            raise NoReport(done.stderr)
        return json.loads(done.stdout)

    def _untaken(self, *arguments, **variables):
        env = _environment() | variables
        command = [self._server.binary, *map(str, arguments)]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


class NoReport(Exception):
    """The command gave no report."""


@dataclass
class Fixture:
    lab: ReplayRunner
    path: Path

    def replay(self, entry, *flags, **variables):
        return self.lab.measure("replay", self.path, entry, flags, variables)

    def blame(self, entry, *flags, **variables):
        return self.lab.measure("blame", self.path, entry, flags, variables)

    def assert_follows_record(self, entry, *flags, **variables):
        report = self.replay(entry, *flags, **variables)
        assert (report["follows_record"], report["departure"]) == (True, None), report
        return report

    def compare(self, entry, *flags, rollouts=2, **variables):
        report = self.replay(entry, *flags, "--rollouts", rollouts, **variables)
        assert (report["follows_record"], report["leak"]) == (True, None), report
        return report["comparison"]


def changed(comparison, section):
    """What the rollouts with the intervention did: their `ends`, `routes` or `writes`."""
    return {it["what"]: it["intervention"] for it in comparison[section] if it["intervention"]}


class Payments(ThreadingHTTPServer):
    """A mock payment API that keeps connections alive, and counts what really reaches it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.paths = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """The engine ends its children without a goodbye."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    do_POST = do_GET

    def log_message(self, *_):
        pass
