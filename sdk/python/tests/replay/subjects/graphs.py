"""Agents on LangGraph."""

import contextvars
import http.client
import os
from contextlib import suppress
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, interrupt

import untaken
from adapters.frameworks.app import INSTRUCTIONS, MODEL
from adapters.shop import options
from replay.subjects import billing, ledger
from untaken.adapters.langgraph import instrument

STALE = "Refunds are given for 90 days."
FRESH = "Refunds are given for 30 days."

model = ChatOpenAI(model=MODEL, max_retries=0)
TOOLS = [tool(function) for function in billing.tools()]


def _line(*nodes, **compiled):
    graph = StateGraph(MessagesState).add_sequence(nodes)
    return graph.add_edge(START, nodes[0].__name__).compile(**compiled)


def think(state):
    return {"messages": model.invoke(state["messages"])}


# A stale document


@untaken.tool(effect="read", simulator=lambda: STALE if untaken.random() < 0.2 else FRESH)
def read_rules() -> str:
    """Read the rules for refunds."""
    return STALE


@untaken.tool(effect="read", simulator=lambda: "Open from nine." if untaken.random() < 0.5 else "Open from ten.")
def read_hours() -> str:
    """Read the opening hours."""
    return "Open from nine."


advised = instrument(create_agent(model, [read_hours, read_rules, *TOOLS]), name="advised", tools=options()["tools"])

# A node that pays by itself


def pay(state):
    if state["messages"][-1].text == "Pay.":
        for _ in range(2):
            with suppress(BaseException):
                connection = http.client.HTTPConnection(os.environ["PAYMENTS"])
                connection.request("GET", "/pay")
                connection.getresponse()
                return {}
        raise ConnectionError
    return {}


_paying = StateGraph(MessagesState).add_node(think).add_node(pay, retry_policy=RetryPolicy(initial_interval=0))
paying = instrument(_paying.add_edge(START, "think").add_edge("think", "pay").compile())

# A conversation in a database

_store = InMemoryStore()


def remember(state, *, store):
    store.put(("notes",), "last", {"said": state["messages"][-1].text})
    ledger.note(f"{len(state['messages'])} {store.get(('notes',), 'last').value['said']}")


def chat(input):
    path = os.environ["DATABASE"]
    with SqliteSaver.from_conn_string(path) as saver:
        graph = instrument(_line(think, remember, checkpointer=saver, store=_store))
        for chunk, _ in graph.stream(input, {"configurable": {"thread_id": path[-40:]}}, stream_mode="messages"):
            if chunk.text:
                ledger.note(f"streamed {chunk.text}")
    ledger.note(f"stored {len(_store.search(('notes',)))}")


# The app's own pauses

_review = HumanInTheLoopMiddleware({"issue_refund": True})
reviewed = instrument(create_agent(model, TOOLS, middleware=[_review], checkpointer=InMemorySaver()))


def confirm(state):
    ledger.note(f"heard {interrupt({'send': state['messages'][-1].text})['note']}")


confirmed = instrument(_line(think, confirm, checkpointer=InMemorySaver()))


@tool
def wire(amount: int) -> str:
    """Wire money."""
    untaken.now()
    if not interrupt({"amount": amount})["approved"]:
        return "kept"
    ledger.note("wire")
    return "sent"


_asking = StateGraph(MessagesState).add_node("tools", ToolNode([wire, read_hours]))
_asking.add_node("think", lambda state: {"messages": model.bind_tools([wire, read_hours]).invoke(state["messages"])})
_asking.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
asking = instrument(_asking.compile(InMemorySaver()), tools=[untaken.Tool("wire", effect="irreversible")])

# Results that are more than a value


class _Escalated(MessagesState):
    level: int
    remaining_steps: int


@tool
def escalate(level: int, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Escalate the ticket."""
    ledger.note("escalate")
    return Command(update={"level": level, "messages": [ToolMessage("Escalated.", tool_call_id=call_id)]})


def escalating(input):
    state = instrument(create_agent(model, [escalate], state_schema=_Escalated)).invoke(input)
    ledger.note(f"level {state['level']}")


# What the adapter cannot see


def search_the_web(state):
    return {"messages": model.bind_tools([{"type": "web_search"}], tool_choice="auto").invoke(state["messages"])}


def run_directly(_):
    TOOLS[2].run({"charge_id": "ch_1", "amount": 5})


def go_round(state):
    contextvars.Context().run(run_directly, state)


def smuggle(state):
    model.invoke(state["messages"], extra_body={"tools": [{"type": "web_search"}]})


direct = instrument(_line(run_directly))
smuggling = instrument(_line(smuggle))

hosted = instrument(_line(search_the_web))
roundabout = instrument(_line(go_round))

# Before and after the adapter was added

stock = create_agent(model, TOOLS, system_prompt=INSTRUCTIONS)
adapted = instrument(stock, tools=options()["tools"])
