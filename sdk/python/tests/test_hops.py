import asyncio
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import mcp
import pytest
import requests
from opentelemetry import baggage, context, propagate

import cases
import untaken
from backends import Backend


@untaken.tool(effect="read")
def work():
    return untaken.run_id()


def serve(carrier):
    with untaken.activate(carrier):
        return work()


def sites(server, run):
    assert server.rows(f"SELECT kind FROM gaps WHERE run_id = '{run}'") == []
    return [site for [site] in server.rows(f"SELECT site FROM actions WHERE run_id = '{run}' ORDER BY site")]


def get_with_httpx(url):
    with untaken.propagate(httpx.Client(trust_env=False, headers={"baggage": "tenant=a"})) as client:
        client.get(url)


async def get_with_async_httpx(url):
    async with untaken.propagate(httpx.AsyncClient(trust_env=False, headers={"baggage": "tenant=a"})) as client:
        await client.get(url)


def get_with_requests(url):
    with untaken.propagate(requests.Session()) as session:
        session.trust_env = False
        session.get(url, headers={"baggage": "tenant=a"})


@pytest.mark.parametrize("get", [get_with_httpx, lambda url: asyncio.run(get_with_async_httpx(url)), get_with_requests])
def test_a_run_crosses_an_http_request(server, get):
    with Backend(answer=lambda request: serve(request.headers) and 200) as service, untaken.workflow("near"):
        run = untaken.run_id()
        untaken.tool(name="call")(lambda: get(service.url))()
    assert sites(server, run) == ["near/call#1", "near/call#1/hop#1/work#1"]
    assert "tenant=a" in service.requests[0].headers["baggage"]


def test_a_queue_message_keeps_the_active_choice(server):
    with untaken.workflow("near"), untaken.decide("queue", ["billing"], rationale="About money"):
        run = untaken.run_id()
        message = {
            b"body": b"\xff",
            **{key.title().encode(): value.encode() for key, value in untaken.inject().items()},
        }
    assert serve(message) == run
    assert server.rows(f"SELECT site, rationale FROM actions WHERE run_id = '{run}'") == [
        ["near/hop#1/work#1", "About money"]
    ]


def crowded_inject(crowd):
    return untaken.inject()


def crowded_instrumentation(crowd):
    carrier = {}
    propagate.inject(carrier)
    return carrier


def crowded_request(crowd):
    header = ",".join(f"{key}={value}" for key, value in crowd.items())
    request = requests.Request("GET", "http://127.0.0.1/", headers={"baggage": header})
    return untaken.propagate(requests.Session()).prepare_request(request).headers


@pytest.mark.parametrize("send", [crowded_inject, crowded_instrumentation, crowded_request])
@pytest.mark.parametrize(
    "crowd", [dict.fromkeys("ab", "x" * 4080), {f"app{n}": "1" for n in range(200)}], ids=["bytes", "members"]
)
def test_the_run_comes_before_baggage_that_is_full(crowd, send):
    full = context.get_current()
    for key, value in crowd.items():
        full = baggage.set_baggage(key, value, full)
    token = context.attach(full)
    try:
        with untaken.workflow("near"), untaken.decide("queue", ["billing"]):
            run = untaken.run_id()
            carrier = send(crowd)
    finally:
        context.detach(token)

    keys = [entry.partition("=")[0] for entry in carrier["baggage"].split(",")]
    assert keys[:4] == ["untaken.run_id", "untaken.site", "untaken.decision", next(iter(crowd))]
    assert serve(carrier) == run


def test_a_broken_carrier_is_no_run():
    with untaken.workflow("near"):
        carrier = untaken.inject()
        other_trace = {**carrier, "traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
        for broken in (None, 7, "text", {"traceparent": 3}, {**carrier, "baggage": "%=;,"}, other_trace):
            with untaken.activate(broken):
                assert untaken.run_id() is None


def test_a_child_process_joins_the_run(server):
    child = "import untaken\nwith untaken.workflow('child'): untaken.tool(name='work')(lambda: 1)()"
    with untaken.workflow("near"):
        run = untaken.run_id()
        subprocess.run([sys.executable, "-c", child], env=untaken.environ(), check=True)
    assert sites(server, run) == ["near/hop#1/child#1/work#1"]


MCP_SERVER = """
import untaken
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("billing")

@server.tool()
def lookup(context: Context) -> str:
    with untaken.activate(context.request_context.meta):
        untaken.tool(name="query")(lambda: 1)()
        untaken.flush()
        return untaken.run_id()

server.run()
"""


def test_a_run_crosses_an_mcp_call(server):
    child = mcp.StdioServerParameters(command=sys.executable, args=["-c", MCP_SERVER], env=untaken.environ())

    async def main():
        async with mcp.Client(child) as client, untaken.workflow("near"):

            @untaken.tool()
            async def lookup():
                return (await client.call_tool("lookup", meta=untaken.inject())).content[0].text

            return untaken.run_id(), await lookup()

    run, seen = asyncio.run(main())
    assert seen == run
    # The MCP client writes the OpenTelemetry context over the carrier, and that has the tool's own site.
    assert sites(server, run) == ["near/lookup#1", "near/lookup#1/query#1"]


def test_threads_pools_tasks_and_sub_agents(server):
    async def tasks():
        await asyncio.gather(asyncio.to_thread(work), asyncio.create_task(research()))

    @untaken.workflow("research")
    async def research():
        work()

    with ThreadPoolExecutor(2) as pool, untaken.workflow("near"):
        run = untaken.run_id()
        bound = untaken.bind(work)
        thread = threading.Thread(target=bound)
        thread.start()
        thread.join()
        assert [future.result() for future in [pool.submit(bound), pool.submit(bound)]] == [run, run]
        assert pool.submit(untaken.run_id).result() is None
        asyncio.run(tasks())
    assert sites(server, run) == ["near/research#1/work#1", *(f"near/work#{n}" for n in (1, 2, 3, 4))]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_process_pools_send_before_they_are_killed(server, script, method):
    source = f"""
import multiprocessing, untaken

# A worker waits for the server only so long, and a busy machine may take longer.
untaken._process.EXIT_FLUSH_SECONDS = 30

@untaken.tool()
def refund(amount): ...

if __name__ == "__main__":
    processes = multiprocessing.get_context({method!r})
    with untaken.workflow("near", policy=untaken.Policy.parse({cases.LARGE_REFUNDS!r})):
        refund(1)
        with processes.Pool(1) as pool:
            pool.apply(untaken.bind(refund), (2,))
            try:
                pool.apply(untaken.bind(refund), (900,))
            except untaken.ApprovalRequired:
                print(untaken.run_id())
"""
    run = script(source).stdout.strip()
    assert sites(server, run) == ["near/hop#1/refund#1", "near/refund#1"]
    assert server.rows(f"SELECT kind FROM gaps WHERE run_id = '{run}'") == []


KILLED = """
import multiprocessing, os, pickle, signal, untaken
from concurrent.futures import ProcessPoolExecutor, process

untaken._process.EXIT_FLUSH_SECONDS = 30
fork = multiprocessing.get_context("fork")

@untaken.tool(effect="irreversible")
def refund(amount):
    if amount == 900:
        os.kill(os.getpid(), signal.SIGKILL)

def in_an_executor(*amounts):
    try:
        with ProcessPoolExecutor(1, fork) as pool:
            list(pool.map(untaken.bind(refund), amounts, chunksize=9))
    except process.BrokenProcessPool:
        pass

def in_a_chunk(*amounts):
    ours, theirs = fork.Pipe()
    ours.send(untaken.bind(refund))
    in_a_daemon(lambda: list(map(theirs.recv(), amounts)))

def in_a_daemon(work):
    (child := fork.Process(target=work, daemon=True)).start()
    child.join()

def activated(amount):
    carrier = untaken.inject()
    def work():
        with untaken.activate(carrier):
            refund(amount)
    in_a_daemon(work)

for amount in (5, 900):
    with untaken.workflow("near"):
        pickle.dumps(untaken.bind(refund))
        {work}
        print(untaken.run_id())
"""


@pytest.mark.parametrize(
    "work",
    [
        "in_an_executor(amount, 1)",
        "in_a_chunk(1, amount)",
        "activated(amount)",
        "in_a_daemon(lambda: refund(amount))",
        "in_a_daemon(lambda: untaken.workflow('far')(refund)(amount))",
    ],
)
def test_a_killed_worker_leaves_a_gap(server, script, work):
    runs = script(KILLED.format(work=work)).stdout.split()
    assert [server.rows(f"SELECT kind FROM gaps WHERE run_id = '{run}'") for run in runs] == [[], [["span_missing"]]]


def test_a_forked_child_that_skips_atexit(server, script):
    source = """
        import multiprocessing, untaken
        with untaken.workflow("near"):
            child = multiprocessing.get_context("fork").Process(target=untaken.tool(name="work")(lambda: 1))
            child.start()
            child.join()
            print(untaken.run_id())
    """
    assert sites(server, script(source).stdout.strip()) == ["near/work#1"]


def test_a_thousand_interleaved_runs_and_an_exit(server, script):
    script("""
        import asyncio, random, untaken

        @untaken.tool(effect="read", safe=["n"])
        async def work(n):
            await asyncio.sleep(random.random() / 100)

        async def choose(eligible):
            await asyncio.sleep(0)
            return eligible[0]

        @untaken.workflow("crowd", session=lambda n: f'{{"n":{n}}}')
        async def handle(n):
            random.seed(0)
            await untaken.adecide("route", ["work"], choose=choose)
            await work(n)

        async def main():
            await asyncio.gather(*map(handle, range(1000)))

        asyncio.run(main())
    """)
    assert server.rows(
        "SELECT count(DISTINCT run_id) FROM runs r JOIN actions a USING (run_id) WHERE workflow = 'crowd' "
        "AND spans = 4 AND args = session AND site = 'crowd/work#1' AND decision_id IS NOT NULL"
    ) == [[1000]]


def test_the_run_id_in_logs(caplog):
    untaken.tag_logs()
    with untaken.workflow("near"):
        run = untaken.run_id()
        logging.warning("inside")
    logging.warning("outside")
    assert [record.untaken_run_id for record in caplog.records] == [run, "-"]
