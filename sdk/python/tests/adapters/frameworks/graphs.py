"""On LangGraph."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from untaken.adapters import langgraph

from .app import APPROVER, INSTRUCTIONS, MODEL, TICKET, App


@dataclass
class CreatedAgent(App):
    saver: Any = field(default_factory=InMemorySaver)

    def rebuilt_call(self, reply: Any) -> object:
        return AIMessage.model_validate(reply).tool_calls[0]["args"]

    def graph(self) -> Any:
        tools = [tool(function) for function in self.functions]
        model = ChatOpenAI(model=MODEL, stream_usage=True, max_retries=0)
        return create_agent(model, tools, system_prompt=INSTRUCTIONS, checkpointer=self.saver)

    def start(self) -> str | None:
        return self._run({"messages": [("user", TICKET)]})

    def resume(self, granted: bool) -> str | None:
        answer = {"granted": granted, "approver": APPROVER}
        return self._run(Command(resume={it.id: answer for it in self._interrupts}))

    def _run(self, input: Any) -> str | None:
        graph = self.graph() if self.options is None else langgraph.instrument(self.graph(), **self.options)
        config: Any = {"configurable": {"thread_id": "ticket-7"}}
        if self.mode == "sync":
            graph.invoke(input, config)
        elif self.mode == "async":
            asyncio.run(graph.ainvoke(input, config))
        else:
            list(graph.stream(input, config, stream_mode="messages"))
        state = graph.get_state(config)
        self._interrupts = state.interrupts
        return None if state.interrupts else str(state.values["messages"][-1].text)


class BuiltGraph(CreatedAgent):
    def graph(self) -> Any:
        tools = [tool(function) for function in self.functions]
        model = ChatOpenAI(model=MODEL, stream_usage=True, max_retries=0).bind_tools(tools, strict=True)

        def think(state: MessagesState) -> Any:
            messages = [SystemMessage(INSTRUCTIONS), *state["messages"]]
            if self.mode == "stream":
                first, *rest = model.stream(messages)
                return {"messages": first + rest}
            return {"messages": model.invoke(messages)}

        graph = StateGraph(MessagesState).add_node(think).add_node(ToolNode(tools, handle_tool_errors=True))
        graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
        return graph.compile(self.saver)
