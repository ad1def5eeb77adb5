"""How long a process waits for the server before it ends, and what it says of the records that are left."""

import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from backends import Backend

Script = Callable[..., CompletedProcess[str]]

POOL = """
import multiprocessing, os, time, untaken
{setup}

work = untaken.tool(name="work")(lambda: 1)

def call():
    work()
    return time.monotonic()

def sub_agent():
    with untaken.workflow("far"):
        work()

def chosen():
    with untaken.decide("route", ["work"]):
        work()

def after_a_failure():
    with untaken.workflow("far"):
        work()
        while not untaken._process.process._exporter.is_failing:
            time.sleep(0.01)
        open(os.environ["FAILED"], "w").close()

def before_init():
    with untaken.workflow("far"):
        work()
        untaken.init(endpoint=os.environ["OTHER"])

if __name__ == "__main__":
    {main}
"""
# Far more than any machine needs, and no record leaves unless it is waited for.
LONG_WAITS = "untaken._process.EXIT_FLUSH_SECONDS = untaken._delivery.exporter.BATCH_DELAY_SECONDS = 60"


@pytest.fixture
def silent() -> Iterator[str]:
    released = threading.Event()
    with Backend(answer=lambda _: released.wait() and 503) as backend:
        yield backend.url
        released.set()


def in_a_pool(job: str) -> str:
    return f"with multiprocessing.get_context('fork').Pool(1) as pool: pool.apply({job})"


def calls(backend: Backend) -> int:
    return [span.name for span in backend.spans()].count("execute_tool work")


@pytest.mark.parametrize(("setup", "seconds"), [("", 4), ("untaken._process.EXIT_FLUSH_SECONDS = 0.25", 0.25)])
def test_silent_servers_share_one_wait_at_exit(script: Script, silent: str, setup: str, seconds: float) -> None:
    source = f"""
        import atexit, time
        atexit.register(lambda: print(time.monotonic()))
        import untaken, waits
        {setup}
        for token in "ab":
            untaken.init(token=token)
            untaken.tool(name="work")(lambda: 1)()
    """
    done = script(source, UNTAKEN_ENDPOINT=silent)
    assert float(done.stdout) == seconds
    assert done.stderr.count("3 records did not reach") == 2


def test_a_worker_waits_for_a_silent_server_once_and_warns(script: Script, silent: str) -> None:
    main = "with multiprocessing.get_context('fork').Pool(1) as pool: print([pool.apply(call) for _ in range(3)])"
    done = script(POOL.format(setup="import waits", main=main), UNTAKEN_ENDPOINT=silent)
    assert done.stdout == "[4.0, 4.0, 4.0]\n"
    (warning,) = done.stderr.splitlines()
    assert warning.startswith(f"untaken: 3 records did not reach {silent} ")


def test_only_one_task_of_a_worker_gets_the_whole_wait(script: Script, silent: str) -> None:
    setup = """import waits
def call_anew(token):
    untaken.init(token=token)
    return call()
"""
    main = "with multiprocessing.get_context('fork').Pool(1) as pool: print(pool.map(call_anew, 'abc'))"
    assert script(POOL.format(setup=setup, main=main), UNTAKEN_ENDPOINT=silent).stdout == "[4.0, 5.0, 6.0]\n"


def test_a_worker_waits_for_a_slow_server(script: Script) -> None:
    with Backend(answer=lambda request: time.sleep(1.5 * (request.path == "/v1/logs"))) as slow:
        source = POOL.format(setup=LONG_WAITS, main=in_a_pool("call"))
        done = script(source, UNTAKEN_ENDPOINT=slow.url, UNTAKEN_PAYLOADS="always")
    assert (calls(slow), done.stderr) == (1, "")


def test_a_worker_waits_for_a_server_that_has_just_failed(script: Script, tmp_path: Path) -> None:
    failed = tmp_path / "failed"
    with Backend(answer=lambda _: not failed.exists() and 503) as flaky:
        source = POOL.format(setup="untaken._process.EXIT_FLUSH_SECONDS = 60", main=in_a_pool("after_a_failure"))
        script(source, UNTAKEN_ENDPOINT=flaky.url, FAILED=str(failed))
    assert calls(flaky) == 1


def test_a_worker_waits_for_what_it_recorded_before_init(script: Script) -> None:
    with Backend() as first, Backend() as other:
        script(
            POOL.format(setup=LONG_WAITS, main=in_a_pool("before_init")), UNTAKEN_ENDPOINT=first.url, OTHER=other.url
        )
    assert calls(first) == 1


def test_a_worker_waits_again_once_the_server_is_back(script: Script, tmp_path: Path) -> None:
    setup = """
def come_back():
    untaken._process.EXIT_FLUSH_SECONDS = 0
    work()
    untaken._process.EXIT_FLUSH_SECONDS = 60
    open(os.environ["FAILED"], "w").close()
    assert untaken.flush(60)
    work()
"""
    failed = tmp_path / "failed"
    with Backend(answer=lambda _: not failed.exists() and 503) as backend:
        source = POOL.format(setup=LONG_WAITS + setup, main=in_a_pool("come_back"))
        done = script(source, UNTAKEN_ENDPOINT=backend.url, FAILED=str(failed))
    assert calls(backend) == 2
    assert done.stderr.count("records did not reach") == 1


@pytest.mark.parametrize(
    ("method", "job"), [("fork", "call"), ("fork", "sub_agent"), ("fork", "chosen"), ("spawn", "call")]
)
def test_a_worker_that_was_started_inside_a_run_sends_its_part(script: Script, method: str, job: str) -> None:
    main = f"""with untaken.workflow("near"):
        os.environ.update(untaken.environ())
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            pool.apply({job})"""
    with Backend() as backend:
        script(POOL.format(setup=LONG_WAITS, main=main), UNTAKEN_ENDPOINT=backend.url)
    assert calls(backend) == 1
    assert len({span.trace_id for span in backend.spans()}) == 1
