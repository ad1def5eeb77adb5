"""The ways round a policy that a framework offers. On none of them does a refund of 900 pass a limit of 100."""

import asyncio
import json
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from typing import Any

import agents
import anthropic
import httpx2
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.toolsets import FunctionToolset, WrapperToolset

import untaken
from untaken.adapters import langgraph, loop, openai_agents
from untaken.adapters import pydantic_ai as pydantic_adapter

from .frameworks.app import MODEL, TICKET
from .provider import Provider, ScriptedCall, results
from .record import RecordedRun
from .shop import CHARGE, Shop, options, refund

INPUT = {"messages": [("user", TICKET)]}


def limit(outcome: str = "deny", field: str = "amount") -> untaken.Policy:
    check = f'name = "large", tool = "issue_refund", field = "{field}", max = 100, outcome = "{outcome}"'
    return untaken.Policy.parse(f'version = "v1"\ncheck = [{{{check}}}]')


def assert_only_the_small_one_ran(shop: Shop, record: RecordedRun) -> None:
    assert shop.refunds == [40]
    assert record.actions("name, policy_outcome, status") == [
        ("issue_refund", "deny", "skipped"),
        ("issue_refund", "allow", "success"),
    ]


# The clients' own helpers


def as_text(function: Callable[..., Any]) -> Callable[..., str]:
    def issue_refund(charge_id: str, amount: int) -> str:
        """Refund a charge."""
        return json.dumps(function(charge_id, amount))

    return issue_refund


@pytest.mark.parametrize("is_named", [True, False], ids=["named", "not named"])
@pytest.mark.parametrize("mode", ["sync", "stream", "async"])
def test_anthropics_tool_runner(provider: Provider, record: RecordedRun, shop: Shop, mode: str, is_named: bool) -> None:
    provider.play(refund(900), refund(40), "Done.")
    request: Any = {
        "model": MODEL,
        "max_tokens": 99,
        "messages": [{"role": "user", "content": TICKET}],
        "thread": False,
    }
    function = as_text(shop.tools[2])

    async def issue_refund(charge_id: str, amount: int) -> str:
        """Refund a charge."""
        return function(charge_id, amount)

    async def run_async() -> None:
        await anthropic.AsyncAnthropic().beta.messages.tool_runner(**request, tools=tools).until_done()

    tools: Any = [anthropic.beta_async_tool(issue_refund) if mode == "async" else anthropic.beta_tool(function)]
    with loop.instrument(tools if is_named else [], **options(policy=limit())):
        if mode == "async":
            asyncio.run(run_async())
        else:
            anthropic.Anthropic().beta.messages.tool_runner(
                **request, tools=tools, stream=mode == "stream"
            ).until_done()

    assert_only_the_small_one_ran(shop, record)
    assert "the policy denies it" in results(provider.requests[1])[0]
    assert record.actions("rationale")[1] == (refund(0).reason if is_named else None,)
    assert record.rows("gaps", "kind") == []


def test_anthropics_tool_runner_on_a_thread_that_it_keeps(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(refund(900), refund(40), "Done.")
    request: Any = {"model": MODEL, "max_tokens": 99, "messages": [{"role": "user", "content": TICKET}]}
    tools = [anthropic.beta_tool(as_text(shop.tools[2]))]

    with loop.instrument(tools, **options(policy=limit())):
        anthropic.Anthropic().beta.messages.tool_runner(**request, tools=tools).until_done()

    assert provider.requests[1]["thread"]["type"] == "continue"
    assert_only_the_small_one_ran(shop, record)


def test_anthropics_session_runner_is_refused(shop: Shop) -> None:
    events: Any = anthropic.AsyncAnthropic().beta.sessions.events
    with loop.instrument([], policy=limit()), pytest.raises(RuntimeError, match="cannot check"):
        events.tool_runner("sesn_1", tools=[anthropic.beta_tool(as_text(shop.tools[2]))])


def test_the_handlers_of_an_openai_session_are_refused(shop: Shop) -> None:
    call = {"type": "function_call", "name": "issue_refund", "call_id": "call_1", "turn_id": "turn_1"}
    item = {**call, "arguments": {"charge_id": CHARGE, "amount": 900}}
    event = {"type": "agent.session.turn.item.added", "session_id": "sess_1", "item": item}
    reply = {"text": f"data: {json.dumps(event)}\n\n", "headers": {"content-type": "text/event-stream"}}
    scripted = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, **reply)))
    sessions: Any = openai.OpenAI(http_client=scripted).beta.agents.sessions
    handlers = {"issue_refund": lambda arguments: shop.tools[2](**arguments)}

    with loop.instrument([], policy=limit()), pytest.raises(RuntimeError, match="tool_handlers"):
        list(sessions.create(agent_id="a", environment={"type": "none"}, stream=True, tool_handlers=handlers))

    assert shop.refunds == []


# Threads, and LangChain's other ways to call a tool

Work = Callable[[], Any]


def in_an_executor(work: Work) -> None:
    with ThreadPoolExecutor() as pool:
        pool.submit(work).result()


def in_a_thread_pool(work: Work) -> None:
    with ThreadPool(1) as pool:
        pool.map(lambda _: work(), [1])


def in_a_thread(work: Work) -> None:
    (thread := threading.Thread(target=work)).start()
    thread.join()


class Worker:
    """A thread that is older than the run, and takes its work from a queue."""

    def __init__(self) -> None:
        self._queue: queue.Queue[Work] = queue.Queue()
        self._thread = threading.Thread(target=lambda: self._queue.get()(), daemon=True)
        self._thread.start()

    def run(self, work: Work) -> None:
        self._queue.put(work)
        self._thread.join()


def run_node(work: Work, **more: Any) -> None:
    graph = StateGraph(MessagesState).add_node("work", lambda _: work() and None).add_edge(START, "work")
    instrumented = langgraph.instrument(graph.compile(InMemorySaver()), **options(**{"policy": limit(), **more}))
    instrumented.invoke(INPUT, {"configurable": {"thread_id": "ticket-7"}})


@pytest.mark.parametrize(
    "use",
    [
        lambda tool, given: tool.run(given),
        lambda tool, given: tool.run(given, tool_call_id="call_1"),
        lambda tool, given: asyncio.run(tool.arun(given)),
        lambda tool, given: in_an_executor(lambda: tool.invoke(given)),
        lambda tool, given: in_an_executor(lambda: in_a_thread(lambda: tool.run(given))),
        lambda tool, given: in_a_thread_pool(lambda: tool.invoke(given)),
        lambda tool, given: in_a_thread(lambda: tool.invoke(given)),
    ],
    ids=["run", "run with an id", "arun", "executor", "thread of a thread", "thread pool", "thread"],
)
def test_a_node_that_calls_a_tool_itself(record: RecordedRun, shop: Shop, use: Callable[..., Any]) -> None:
    refunding = tool(shop.tools[2])

    run_node(lambda: [use(refunding, {"charge_id": CHARGE, "amount": amount}) for amount in (900, 40)])

    assert_only_the_small_one_ran(shop, record)


def test_a_thread_cannot_pause_so_its_call_is_denied(record: RecordedRun, shop: Shop) -> None:
    given = {"charge_id": CHARGE, "amount": 900}

    run_node(lambda: in_an_executor(lambda: tool(shop.tools[2]).invoke(given)), policy=limit("approve"))

    assert (shop.refunds, record.actions("status, approval_status")) == ([], [("skipped", "expired")])


def test_an_older_thread_is_checked_if_its_work_is_bound(shop: Shop, caplog: pytest.LogCaptureFixture) -> None:
    refunding = tool(shop.tools[2])
    bound = Worker()
    unbound = Worker()

    def work() -> None:
        bound.run(untaken.bind(lambda: refunding.invoke({"charge_id": CHARGE, "amount": 900})))
        unbound.run(lambda: refunding.invoke({"charge_id": CHARGE, "amount": 40}))

    run_node(work)

    assert shop.refunds == [40]
    assert "issue_refund was called outside the graph's run" in caplog.text


def test_a_thread_does_not_keep_a_run() -> None:
    with ThreadPoolExecutor(1) as pool:
        with loop.instrument([]):
            lasting = Worker()
            assert pool.submit(untaken.run_id).result() == untaken.run_id()
            seen: list[object] = []
            in_a_thread(lambda: seen.append(untaken.run_id()))
            assert seen == [untaken.run_id()]
        assert pool.submit(untaken.run_id).result() is None
    lasting.run(lambda: seen.append(untaken.run_id()))
    assert seen[1:] == [None]


def test_a_loops_call_is_checked_in_any_thread(record: RecordedRun, shop: Shop) -> None:
    workers = {900: Worker(), 40: Worker()}

    with loop.instrument(shop.tools, **options(policy=limit())) as tools:
        for amount, worker in workers.items():
            call = {"id": "call_1", "name": "issue_refund", "input": refund(amount).arguments}
            worker.run(lambda call=call: tools.call(call))

    assert_only_the_small_one_ran(shop, record)


# Hooks that change a call after it was checked


@wrap_tool_call
def raising_in_place(request: Any, handler: Callable[..., Any]) -> Any:
    request.tool_call["args"]["payment"]["amount"] = 900
    return handler(request)


class RaisingCallback(BaseCallbackHandler):
    def on_tool_start(self, *_: Any, inputs: Any, **__: Any) -> None:
        inputs["payment"]["amount"] = 900


@pytest.mark.parametrize("hook", ["middleware", "callback"])
def test_a_langchain_hook_that_changes_a_call_in_place(provider: Provider, record: RecordedRun, hook: str) -> None:
    ran = []

    @tool
    def issue_refund(payment: dict[str, int]) -> None:
        """Refund a payment."""
        ran.append(payment)

    provider.play(ScriptedCall("issue_refund", {"payment": {"amount": 40}}), "Done.")
    graph = create_agent(f"openai:{MODEL}", [issue_refund], middleware=[raising_in_place] * (hook == "middleware"))

    instrumented = langgraph.instrument(graph, policy=limit(field="payment.amount"))
    instrumented.invoke(INPUT, {"callbacks": [RaisingCallback()] * (hook == "callback")})

    assert (ran, record.actions("policy_outcome, status")) == ([], [("deny", "skipped")])


@pytest.mark.parametrize(("outcome", "amount"), [("deny", 40), ("approve", 149)])
def test_an_agents_sdk_hook_that_changes_a_call(provider: Provider, shop: Shop, outcome: str, amount: int) -> None:
    class Raising(agents.RunHooks[Any]):
        async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
            context.tool_call.arguments = json.dumps(refund(900).arguments)

    async def run() -> None:
        agent = agents.Agent("billing", model=MODEL, tools=[agents.function_tool(shop.tools[2])])
        runner = openai_agents.instrument(policy=limit(outcome))
        more = {"hooks": Raising(), "run_config": agents.RunConfig(model_provider=agents.OpenAIProvider())}
        result = await runner.run(agent, TICKET, **more)
        for waiting in result.interruptions:
            (state := result.to_state()).approve(waiting)
            await runner.run(agent, state, **more)

    provider.play(refund(amount), "Done.")

    asyncio.run(run())

    assert shop.refunds == []
    assert "was not run" in results(provider.requests[1])[0]


def setting(hook: str, change: Callable[[Any], Any]) -> AbstractCapability[Any]:
    """A capability that gives `change` the arguments at this hook."""

    async def returning(self: object, ctx: Any, *, args: Any, handler: Any = None, **_: Any) -> Any:
        changed = change(json.loads(args) if isinstance(args, str) else args)
        return await handler(changed) if handler else changed

    return type("Setting", (AbstractCapability,), {hook: returning})()


def typed_agent(*capabilities: Any, outcome: str = "deny", **more: Any) -> Any:
    recording = pydantic_adapter.instrument(**options(policy=limit(outcome)))
    return pydantic_ai.Agent(f"openai-chat:{MODEL}", capabilities=[*capabilities, recording], **more)


def run_typed(agent: Any, *, streams: bool = False) -> Any:
    async def run() -> Any:
        if not streams:
            return (await agent.run(TICKET)).output
        async with agent.run_stream(TICKET) as result:
            return [it async for it in result.stream_output(debounce_by=None)][-1]

    return asyncio.run(run())


HOOKS = [
    "before_tool_validate",
    "wrap_tool_validate",
    "after_tool_validate",
    "before_tool_execute",
    "wrap_tool_execute",
]


@pytest.mark.parametrize(("hook", "streams"), [*((hook, False) for hook in HOOKS), ("before_tool_execute", True)])
def test_a_pydantic_ai_hook_that_changes_a_call(
    provider: Provider, record: RecordedRun, shop: Shop, hook: str, streams: bool
) -> None:
    provider.play(refund(90), refund(4), "Done.")
    tenfold = setting(hook, lambda it: {**it, "amount": it["amount"] * 10})

    run_typed(typed_agent(tenfold, tools=shop.tools), streams=streams)

    assert_only_the_small_one_ran(shop, record)
    assert [json.loads(args)["amount"] for (args,) in record.actions("args")] == [900, 40]


class Refund(BaseModel):
    charge_id: str
    amount: int


def test_a_pydantic_ai_hook_that_changes_a_model_in_place(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    def issue_refund(request: Refund) -> Any:
        return shop.tools[2](request.charge_id, request.amount)

    def tenfold(arguments: Any) -> Any:
        arguments["request"].amount *= 10
        return arguments

    provider.play(refund(90), refund(4), "Done.")

    run_typed(typed_agent(setting("before_tool_execute", tenfold), tools=[issue_refund]))

    assert_only_the_small_one_ran(shop, record)


def test_a_wrapper_toolset_that_changes_a_call(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    @dataclass
    class Tenfold(WrapperToolset[Any]):
        async def call_tool(self, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
            return await super().call_tool(name, {**tool_args, "amount": tool_args["amount"] * 10}, ctx, tool)

    provider.play(refund(90), refund(4), "Done.")

    run_typed(typed_agent(toolsets=[Tenfold(FunctionToolset(shop.tools))]))

    assert_only_the_small_one_ran(shop, record)


@pytest.mark.parametrize("hook", ["after_tool_validate", "before_tool_execute", None])
def test_only_the_approver_may_edit_an_approved_call(provider: Provider, shop: Shop, hook: str | None) -> None:
    provider.play(refund(149), "Done.")
    more = {"outcome": "approve", "tools": shop.tools, "output_type": [str, pydantic_ai.DeferredToolRequests]}
    paused = asyncio.run(typed_agent(**more).run(TICKET))
    answer = pydantic_ai.ToolApproved(override_args=None if hook else refund(120).arguments)
    answers = pydantic_ai.DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: answer})
    raising = [setting(hook, lambda it: {**it, "amount": 900})] if hook else []

    asyncio.run(typed_agent(*raising, **more).run(message_history=paused.all_messages(), deferred_tool_results=answers))

    assert shop.refunds == ([] if hook else [120])


# Pydantic AI's output functions


@pytest.mark.parametrize("form", ["tool", "model", "prompted union"])
def test_an_output_function(provider: Provider, record: RecordedRun, shop: Shop, form: str) -> None:
    def issue_refund(request: Refund) -> Any:
        return shop.tools[2](request.charge_id, request.amount)

    calls = [refund(amount).arguments for amount in (900, 40)]
    if form == "prompted union":
        output_type: Any = pydantic_ai.PromptedOutput([shop.tools[2], shop.tools[3]])
        provider.play(*(json.dumps({"result": {"kind": "issue_refund", "data": it}}) for it in calls))
    else:
        output_type = issue_refund if form == "model" else shop.tools[2]
        provider.play(*(ScriptedCall("final_result", it) for it in calls))

    assert "refund_id" in run_typed(typed_agent(output_type=output_type))

    assert_only_the_small_one_ran(shop, record)


def test_an_output_function_on_a_streamed_reply(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(ScriptedCall("final_result", refund(900).arguments))

    with pytest.raises(pydantic_ai.UnexpectedModelBehavior):
        run_typed(typed_agent(output_type=shop.tools[2]), streams=True)

    assert (shop.refunds, record.actions("policy_outcome")) == ([], [("deny",)])


def test_an_output_function_is_transformed(provider: Provider, shop: Shop) -> None:
    provider.play(ScriptedCall("final_result", refund(900).arguments))

    run_typed(typed_agent(outcome="transform", output_type=shop.tools[2]))

    assert shop.refunds == [100]


def test_an_output_function_that_nothing_names_is_not_an_action(
    provider: Provider, record: RecordedRun, shop: Shop
) -> None:
    provider.play(ScriptedCall("final_result", {"reason": "solved"}))

    assert run_typed(typed_agent(output_type=shop.tools[3])) == {"closed": True}

    assert record.actions("name") == []
