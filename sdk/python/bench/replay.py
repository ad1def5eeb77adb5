"""The time that the engine adds to each site of a Python rollout.

    UNTAKEN_BIN=../../target/release/untaken PYTHONPATH=src "$(scripts/venv)/bin/python" bench/replay.py

One run of decisions and tool calls is recorded, and then replayed by the real binary with its last decision changed,
so that nearly every site is answered from the record. The workflow times itself, in each rollout and then in a
process with nothing recorded and no engine. The difference between the medians covers the question, the round trip, the
engine's work and the rebuilding of the value. It exits with 1 if that is over the target.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import untaken

STEPS = 100
ROLLOUTS = 25
TARGET_MS = 1.0
SITES = 2 * STEPS


@untaken.tool(effect="read")
def search(query: str, page: int) -> dict:
    return {"charge_id": "ch_3PqB94zDup", "amount": 149}


@untaken.workflow("bench")
def agent(query: str) -> str | None:
    started_at = time.perf_counter()
    for page in range(STEPS):
        untaken.decide("find", [untaken.Candidate("search", score=0.7), untaken.Candidate("ask", score=0.2)])
        search(query, page)
    with open(os.environ["BENCH_TIMES"], "a") as times:
        print((time.perf_counter() - started_at) / SITES * 1000, file=times)
    return untaken.run_id()


def take_times():
    """The milliseconds per site of each run since the previous call."""
    path = Path(os.environ["BENCH_TIMES"])
    times = [float(line) for line in path.read_text().split()]
    path.unlink()
    return times


def time_under_replay(binary, folder):
    listen = ["--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]
    with subprocess.Popen([binary, "serve", "--data", folder, *listen], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.]+:\d+", server.stdout.readline())[0]
            untaken.init(endpoint=url)
            run = agent("duplicate charges")
            assert untaken.flush(60)
            take_times()
            fixture = f"{folder}/fixture.json"
            subprocess.run([binary, "fixture", run, "-o", fixture, "--data", folder], check=True, capture_output=True)
            flags = ["--substitute", f"find#{STEPS}=ask", "--rollouts", str(ROLLOUTS), "--jobs", "1", "--data", folder]
            flags += ["--allow-write", Path(os.environ["BENCH_TIMES"]).parent]
            runner = [sys.executable, "-m", "untaken", f"{__file__}:agent"]
            subprocess.run([binary, "replay", fixture, *flags, "--", *runner], check=True, stdout=subprocess.DEVNULL)
        finally:
            server.kill()
    return take_times()


def time_without_engine(runs):
    source = f"import runpy; agent = runpy.run_path({__file__!r})['agent']; [agent('') for _ in range({runs})]"
    subprocess.run([sys.executable, "-c", source], env={**os.environ, "OTEL_SDK_DISABLED": "true"}, check=True)
    return take_times()


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BENCH_TIMES"] = f"{folder}/times"
        rollouts = time_under_replay(os.environ.get("UNTAKEN_BIN", "untaken"), f"{folder}/data")
        baseline = statistics.median(time_without_engine(len(rollouts)))
    median = statistics.median(rollouts)
    percentile_90 = statistics.quantiles(rollouts, n=10)[-1]
    print(f"{len(rollouts)} rollouts of {SITES} sites, in ms a site")
    print(f"{'under the engine':<20}{median:6.3f}   90th percentile {percentile_90:.3f}")
    print(f"{'with no engine':<20}{baseline:6.3f}")
    print(f"{'added':<20}{median - baseline:6.3f}")
    return median - baseline > TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
