import asyncio
import functools
import inspect
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import untaken
from backends import Backend
from untaken import Candidate, Denied, Pick, Prompt, Tool, Verdict
from untaken._action import run_action
from untaken._declaration import find_declaration
from untaken._sync_async import call_sync, run_sync
from untaken._tool_call import ToolCall


@untaken.tool(effect="read")
def work(n: int = 0) -> int:
    """Works."""
    return n


def status_error(status):
    return httpx.HTTPStatusError("no", request=None, response=httpx.Response(status))


@pytest.mark.parametrize(
    ("error", "error_class"),
    [
        (status_error(403), "authorization"),
        (status_error(409), "conflict"),
        (status_error(422), "validation"),
        (httpx.ReadTimeout("slow"), "transient"),
        (ConnectionResetError(), "transient"),
        (ValueError("\ud800"), "validation"),
        (KeyError("declared"), "conflict"),
        (StopIteration(), "internal"),
    ],
)
def test_a_tools_own_exception_passes_through(server, error, error_class):
    @untaken.tool(errors={LookupError: "conflict"})
    def fail():
        runs.append(untaken.run_id())
        raise error

    runs = []
    with pytest.raises(type(error)) as raised:
        fail()
    assert raised.value is error
    assert error.__context__ is None
    assert server.rows(
        f"SELECT workflow, r.status, error_class FROM runs r JOIN actions USING (run_id) WHERE r.run_id = '{runs[0]}'"
    ) == [["fail", "failed", error_class]]


def test_a_cancelled_write_may_have_happened(server):
    @untaken.tool(effect="irreversible")
    async def pay():
        await asyncio.Event().wait()

    async def main():
        async with untaken.workflow("cancel"):
            task = asyncio.create_task(pay())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
            return untaken.run_id()

    assert server.rows(f"SELECT status FROM actions WHERE run_id = '{asyncio.run(main())}'") == [["unknown"]]


def test_a_run_id_is_a_ulid():
    before = time.time_ns() // 10**6
    with untaken.workflow("ulid"):
        assert before <= int(untaken.run_id()[:12], 16) <= time.time_ns() // 10**6


def test_generators_keep_their_run_to_themselves(server):
    @untaken.workflow("stream")
    def stream():
        with untaken.decide("route", ["a"]):
            work((yield untaken.run_id()))
            yield

    @untaken.workflow("stream")
    async def astream():
        with untaken.decide("route", ["a"]):
            work((yield untaken.run_id()))
            yield

    async def consume():
        items = astream()
        run = await anext(items)
        assert untaken.run_id() is None
        await items.asend(1)
        await items.aclose()
        return run

    items = stream()
    run = next(items)
    assert untaken.run_id() is None
    items.send(1)
    items.close()
    for each in (run, asyncio.run(consume())):
        assert server.rows(
            f"SELECT r.status, decision_id > '' FROM runs r JOIN actions USING (run_id) WHERE r.run_id = '{each}'"
        ) == [["success", True]]


def test_a_block_that_is_left_from_another_thread_still_ends_its_run(server):
    def stream():
        with untaken.workflow("stream"):
            untaken.outcome("partial")
            yield untaken.run_id()

    items = stream()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(next, items).result()
    items.close()
    assert server.rows(f"SELECT status FROM runs WHERE run_id = '{run}'") == [["partial"]]


def test_a_decorator_underneath_may_supply_arguments():
    def query(database, text):
        return database, text

    supplied = functools.wraps(query)(lambda text, retries=0: query("db", text))
    assert untaken.tool()(supplied)(text="a") == untaken.tool()(supplied)("a", retries=1) == ("db", "a")


def test_a_candidates_own_reason_stays_off_the_span():
    with Backend() as backend:
        untaken.init(endpoint=backend.url, payloads="always")
        untaken.decide("route", [Candidate("a", reason="Dana asked")])
        untaken.flush()
        untaken.init()
    assert [b"Dana" in b"".join(backend.bodies(path)) for path in ("/v1/traces", "/v1/logs")] == [False, True]


def test_a_method_as_a_workflow(server):
    class Desk:
        @untaken.workflow("desk", principal=lambda self, user: f"user:{user}", session=lambda *_: 1 / 0)
        def handle(self, user):
            return untaken.run_id()

    run = Desk().handle(7)
    assert server.rows(f"SELECT principal, session FROM runs WHERE run_id = '{run}'") == [["user:7", None]]


def test_a_model_in_a_chooser_gives_the_state(server):
    def choose(eligible):
        untaken.consume("kb")
        name = untaken.call_model(Prompt("small-1", "Which tool fits?"), lambda: "b")
        return Pick(name, "c", rationale="Both fit")

    with untaken.workflow("choose"):
        run = untaken.run_id()
        untaken.observe("kb", lambda: "rules")
        choice = untaken.decide("route", ["a", "b", "c"], choose=choose)
    assert choice.names == ("b", "c")
    [[model, rationale, ref]] = server.rows(
        f"SELECT model, rationale, state_ref FROM decisions WHERE run_id = '{run}' AND name = 'route'"
    )
    assert (model, rationale) == ("small-1", "Both fit")
    assert "Which tool fits?" in server.command("show", run, "--state", ref)
    assert server.rows(f"SELECT result_use FROM observations WHERE run_id = '{run}'") == [["used"]]


def test_a_chooser_cannot_pick_a_closed_candidate():
    with untaken.workflow("choose"), pytest.raises(ValueError, match="not an eligible"):
        untaken.decide("other", ["a", Candidate("b", available=False)], choose=lambda _: "b")


def test_a_router_gives_its_own_timing(server):
    with untaken.workflow("router"):
        run = untaken.run_id()
        now = int(time.time())
        untaken.record_decision("route", ["work"], selected="work", started_at=now - 2, ended_at=now)
        work()
    assert server.rows(f"SELECT decision_ms FROM actions WHERE run_id = '{run}'") == [[2000]]


def test_a_tool_annotates_its_own_action(server):
    @untaken.tool()
    def pay():
        untaken.annotate(summary="half paid", status="partial", entities=["billing:ch_1"], mutation_id="re_1")

    with untaken.workflow("annotated"):
        run = untaken.run_id()
        pay()
    rows = server.rows(f"SELECT status, result_summary, entities, mutation_id FROM actions WHERE run_id = '{run}'")
    assert rows == [["partial", "half paid", ["billing:ch_1"], "re_1"]]


def test_draws_are_recorded():
    with Backend() as backend:
        untaken.init(endpoint=backend.url, payloads="always")
        with untaken.workflow("draws"):
            moment = untaken.now()
            number = untaken.random()
        untaken.flush()
        untaken.init()
    sent = b"".join(backend.bodies("/v1/logs"))
    for text in ("untaken.draw", "draws/now#1", repr(moment.timestamp()), "draws/random#1", repr(number)):
        assert text.encode() in sent


def test_a_tool_keeps_its_signature_and_docstring():
    assert (str(inspect.signature(work)), work.__doc__) == ("(n: int = 0) -> int", "Works.")


def test_a_declaration_is_found_through_wrappers():
    assert find_declaration(functools.partial(functools.cache(work), 1)).effect == "read"


def test_a_decorated_tool_inside_an_adapters_action_is_that_action(server):
    guarded = untaken.tool(name="work", check=lambda *_: Verdict("deny"))(lambda: pytest.fail("it ran"))
    with untaken.workflow("adapter"):
        run = untaken.run_id()
        call = ToolCall(Tool("work"), {"n": 1}, call_id="c1", wraps_tool=True)
        assert run_sync(run_action(call_sync, call, lambda arguments: work(**arguments))) == 1
        with pytest.raises(Denied):
            run_sync(run_action(call_sync, ToolCall(Tool("work"), {}, wraps_tool=True), lambda _: guarded()))
    assert server.rows(f"SELECT call_id, effect, status FROM actions WHERE run_id = '{run}' ORDER BY position") == [
        ["c1", "read", "success"],
        [None, "unknown", "skipped"],
    ]
