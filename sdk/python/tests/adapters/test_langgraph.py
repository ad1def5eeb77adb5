"""What is particular to LangGraph: its interrupts, subgraphs and structured output."""

import asyncio
from pathlib import Path
from typing import Any

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import untaken
from untaken.adapters.langgraph import instrument

from .frameworks.app import APPROVER, MODEL, TICKET
from .frameworks.graphs import BuiltGraph
from .provider import Provider, ScriptedCall, schemas
from .record import RecordedRun
from .shop import Shop, options, refund, search

THREAD: Any = {"configurable": {"thread_id": "ticket-7"}}
INPUT: Any = {"messages": [("user", TICKET)]}
YES = {"granted": True, "approver": APPROVER}


def agent(tools: list[Any], name: str = "support", **more: Any) -> Any:
    graph = create_agent(f"openai:{MODEL}", tools, **{"checkpointer": InMemorySaver(), **more})
    return instrument(graph, **options(name=name))


PROCESS = """
    import sys
    sys.path.insert(0, sys.argv[3])

    from adapters.shop import Shop, options
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import Command
    from untaken.adapters.langgraph import instrument

    shop = Shop()
    inputs = {"start": {"messages": ["Charged twice"]}, "resume": Command(resume={"granted": True, "approver": "dana"})}
    with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
        agent = instrument(create_agent("openai:scripted-1", shop.tools, checkpointer=saver), **options())
        agent.invoke(inputs[sys.argv[2]], {"configurable": {"thread_id": "ticket-7"}})
    print(shop.refunds)
"""


def test_another_process_resumes_the_run(provider: Provider, record: RecordedRun, script: Any, tmp_path: Path) -> None:
    provider.play(search(), refund(149), "Done.")
    database = tmp_path / "threads.sqlite"
    tests = Path(__file__).parents[1]

    assert script(PROCESS, database, "start", tests).stdout == "[]\n"
    assert record.rows("runs", "status") == [("awaiting_approval",)]
    assert script(PROCESS, database, "resume", tests).stdout == "[149]\n"

    assert record.rows("runs", "status, model_calls") == [("success", 3)]
    assert record.actions("plan_position, approver") == [("1/2", None), ("2/2", "dana")]
    assert record.rows("decisions", "iteration, actions", order="iteration") == [(1, 1), (2, 1), (3, 0)]


@pytest.mark.parametrize(
    ("value", "is_grant"),
    [
        (True, True),
        ("Approve", True),
        ({"type": "approve"}, True),
        (False, False),
        ("no", False),
        ("yes, but only half", False),
        (1, False),
        ([True], False),
        ({"approver": APPROVER}, False),
        ({"granted": "false"}, False),
        ({"granted": True, "type": "reject"}, False),
    ],
    ids=str,
)
def test_only_a_clear_answer_is_a_grant(
    provider: Provider, record: RecordedRun, shop: Shop, value: Any, is_grant: bool
) -> None:
    provider.play(refund(149), "Done.")
    graph = agent(shop.tools)

    graph.invoke(INPUT, THREAD)
    graph.invoke(Command(resume=value), THREAD)

    assert shop.refunds == [149] * is_grant
    assert record.rows("approvals", "status") == [("granted" if is_grant else "refused",)]


def test_each_call_of_one_node_gets_its_own_answer(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play([refund(150), refund(5), refund(160)], "Done.")
    app = BuiltGraph("sync", shop.tools, options())

    assert (app.start(), app.resume(False), app.resume(True)) == (None, None, "Done.")

    assert sorted(shop.refunds) == [5, 160]
    assert record.rows("approvals", "status", order="requested_at") == [("refused",), ("granted",)]


def test_a_grant_does_not_cover_an_edited_call(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(refund(149), "Done.")
    graph = instrument(BuiltGraph("sync", shop.tools, None).graph(), **options())
    said = graph.invoke(INPUT, THREAD)["messages"][-1]
    said.tool_calls[0]["args"]["amount"] = 9000
    graph.update_state(THREAD, {"messages": [said]})

    (again,) = graph.invoke(Command(resume=YES), THREAD)["__interrupt__"]

    assert (shop.refunds, again.value["arguments"]["amount"]) == ([], 9000)
    assert record.rows("runs", "status") == [("awaiting_approval",)]


def test_the_app_interrupts_in_a_tool(provider: Provider, record: RecordedRun) -> None:
    @tool
    def wire(amount: int) -> str:
        """Wire money."""
        return "sent" if interrupt("Sure?")["granted"] else "kept"

    provider.play(ScriptedCall("wire", {"amount": 5}), "Done.")
    graph = agent([wire])

    for chunk in graph.stream(INPUT, THREAD):
        if "__interrupt__" in chunk:
            break
    assert record.rows("runs", "status") == [("awaiting_approval",)]
    graph.invoke(Command(resume=YES), THREAD)

    assert record.rows("runs", "status") == [("success",)]
    assert record.rows("approvals", "action, status, approver") == [("wire", "granted", APPROVER)]
    assert record.actions("site, status, approver") == [("support/wire#1", "success", APPROVER)]
    assert record.rows("decisions", "actions", order="iteration") == [(1,), (0,)]
    assert record.rows("gaps", "kind") == []


def asking_agent(questions: int = 1) -> Any:
    def issue_refund(charge_id: str, amount: int) -> str:
        """Refund a charge."""
        return str([interrupt("Sure?") for _ in range(questions)])

    return instrument(BuiltGraph("sync", [issue_refund], None).graph(), **options(plan=["issue_refund"]))


@pytest.mark.parametrize(
    ("said", "approver"),
    [
        ({"approved_by": "dana"}, "dana"),
        ({"approvedBy": "dana"}, "dana"),
        ({"reviewer": {"name": "Dana", "id": "u-7"}}, "u-7"),
        ({"user_id": 7}, "7"),
        ({"user": "the customer", "approver": "dana"}, "dana"),
        ({"approver": True, "by": " ", "note": "dana"}, None),
    ],
    ids=str,
)
def test_the_approver_is_read_from_the_resume_value(
    provider: Provider, record: RecordedRun, said: Any, approver: str | None
) -> None:
    provider.play(refund(40), "Done.")
    graph = asking_agent()

    graph.invoke(INPUT, THREAD)
    assert (record.actions("name"), record.rows("approvals", "status")) == ([], [("requested",)])
    graph.invoke(Command(resume={"approved": True, **said}), THREAD)

    assert record.actions("plan_position, approval_status, approver") == [("1/1", "granted", approver)]


def test_a_tool_that_asks_twice_is_one_action_whose_refusal_is_no_success(
    provider: Provider, record: RecordedRun
) -> None:
    provider.play(refund(40), "Done.")
    graph = asking_agent(questions=2)

    for given in (INPUT, Command(resume=YES), Command(resume={"approved": False, "reviewer": "sam"})):
        graph.invoke(given, THREAD)

    assert record.rows("approvals", "status", order="requested_at") == [("granted",), ("refused",)]
    assert record.actions("status, approval_status, approver") == [("unknown", "refused", "sam")]


def test_a_tools_own_grant_does_not_cover_an_edited_call(provider: Provider, record: RecordedRun) -> None:
    provider.play(refund(40), "Done.")
    graph = asking_agent()
    said = graph.invoke(INPUT, THREAD)["messages"][-1]
    said.tool_calls[0]["args"]["amount"] = 90
    graph.update_state(THREAD, {"messages": [said]})

    graph.invoke(Command(resume=YES), THREAD)

    assert record.actions("approval_status") == [(None,)]


@pytest.mark.parametrize(("value", "status"), [(YES, "granted"), ("no", "refused"), ("order 17", "expired")], ids=str)
def test_the_app_interrupts_in_a_node(record: RecordedRun, value: Any, status: str) -> None:
    builder = StateGraph(MessagesState).add_node("review", lambda _: {"messages": str(interrupt("Go on?"))})
    graph = instrument(builder.add_edge(START, "review").compile(InMemorySaver()))

    asyncio.run(graph.ainvoke(INPUT, THREAD))
    asyncio.run(graph.ainvoke(Command(resume=value), THREAD))

    assert record.rows("runs", "status") == [("success",)]
    assert record.rows("approvals", "action, status") == [("review", status)]


def test_the_stock_middleware_asks(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    provider.play(refund(40), "Done.")
    graph = agent(shop.tools, middleware=[HumanInTheLoopMiddleware({"issue_refund": True})])

    graph.invoke(INPUT, THREAD)
    graph.invoke(Command(resume={"decisions": [{"type": "approve"}], "approver": APPROVER}), THREAD)

    assert record.actions("name, approval_status, approver") == [("issue_refund", "granted", APPROVER)]


def test_an_agent_in_a_tool_pauses_the_whole_run(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    inner = agent(shop.tools, name="billing", checkpointer=None)

    @tool
    def ask_billing(question: str) -> str:
        """Ask the billing agent."""
        return str(inner.invoke({"messages": [question]})["messages"][-1].text)

    provider.play(ScriptedCall("ask_billing", {"question": "Refund it"}), refund(149), "Refunded.", "Done.")
    outer = agent([ask_billing])

    outer.invoke(INPUT, THREAD)
    outer.invoke(Command(resume=YES), THREAD)

    assert shop.refunds == [149]
    assert record.rows("runs", "status, model_calls") == [("success", 4)]
    assert record.rows("approvals", "status") == [("granted",)]
    assert record.actions("site, approver") == [
        ("support/ask_billing#1", None),
        ("support/ask_billing#1/billing#1/issue_refund#1", APPROVER),
    ]


def test_a_tool_that_calls_itself_is_checked_each_time(provider: Provider, record: RecordedRun) -> None:
    @tool
    def issue_refund(amount: int) -> str:
        """Refund it, and take it back."""
        return str(issue_refund.invoke({"amount": -amount}))

    provider.play(ScriptedCall("issue_refund", {"amount": 5}), "Done.")

    agent([issue_refund]).invoke(INPUT, THREAD)

    assert record.actions("policy_outcome") == [("allow",), ("deny",)]


def test_structured_output_is_not_an_action(provider: Provider, record: RecordedRun, shop: Shop) -> None:
    class Resolution(BaseModel):
        solved: bool

    provider.play(search(), ScriptedCall("Resolution", {"solved": True}))

    state = agent(shop.tools, response_format=ToolStrategy(Resolution)).invoke(INPUT, THREAD)

    assert state["structured_response"] == Resolution(solved=True)
    assert list(schemas(provider.requests[0])["Resolution"]["properties"]) == ["solved"]
    assert record.actions("name") == [("search_billing",)]
    assert "Resolution" not in record.candidates(iteration=2)
    assert record.rows("gaps", "kind") == []


def test_injected_arguments_are_passed_and_not_recorded(provider: Provider, record: RecordedRun) -> None:
    @tool
    async def count(of: str, runtime: ToolRuntime) -> int:
        """Count something in the state."""
        return len(runtime.state[of])

    provider.play(ScriptedCall("count", {"of": "messages"}), "Done.")
    seen = []
    check = lambda _, arguments: seen.append(arguments) or untaken.Verdict("allow")  # noqa: E731

    state = asyncio.run(instrument(create_agent(f"openai:{MODEL}", [count]), check=check).ainvoke(INPUT))

    assert (state["messages"][2].text, seen) == ("2", [{"of": "messages"}])


def test_mcp_annotations_give_the_effect(provider: Provider, record: RecordedRun) -> None:
    metadata = {"mcp": {"tool": {"annotations": {"destructive_hint": True}}}}
    remote = StructuredTool(name="get_rid", args_schema={"type": "object"}, func=lambda: "gone", metadata=metadata)
    provider.play(ScriptedCall("get_rid"), "Done.")

    agent([remote]).invoke(INPUT, THREAD)

    assert record.actions("effect, status") == [("irreversible", "success")]


def test_the_consumer_of_a_stream_is_outside_the_run(provider: Provider, shop: Shop) -> None:
    provider.play(search(), "Done.")
    graph = agent(shop.tools).with_config(tags=["copied"])

    async def consume() -> set[str | None]:
        return {untaken.run_id() async for _ in graph.astream(INPUT, THREAD)}

    assert asyncio.run(consume()) == {None}
    assert "reason" in schemas(provider.requests[0])["search_billing"]["properties"]


def test_a_misspelt_option_is_an_error(shop: Shop) -> None:
    with pytest.raises(TypeError, match="no option 'polcy'"):
        instrument(create_agent(f"openai:{MODEL}", shop.tools), polcy=None)
