"""The same small agent on each framework, behind one interface."""

import asyncio
import json
import ssl
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

import untaken
from untaken.adapters import Options, langgraph, loop, openai_agents
from untaken.adapters import pydantic_ai as pydantic_adapter

MODEL = "scripted-1"
INSTRUCTIONS = "You work in billing."
TICKET = "I was charged twice for order ORD-20931"
APPROVER = "role:billing-lead"

Mode = Literal["sync", "async", "stream"]
Functions = Sequence[Callable[..., Any]]

# A new client spends a tenth of a second loading certificates, which the scripted model has no use for.
_openai, _anthropic = cache(openai.OpenAI), cache(anthropic.Anthropic)


def _async_openai() -> openai.AsyncOpenAI:
    trusts_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return openai.AsyncOpenAI(max_retries=0, http_client=openai.DefaultAsyncHttpxClient(verify=trusts_nobody))


@dataclass
class App:
    """With no options it runs with no adapter. `start` and `resume` give the answer, or None if the run waits."""

    mode: Mode
    functions: Functions
    options: Options | None

    def start(self) -> str | None:
        raise NotImplementedError

    def resume(self, granted: bool) -> str | None:
        raise NotImplementedError

    def rebuilt_call(self, reply: Any) -> object:
        """The arguments of the first call in the framework's own reply, built from its record."""
        raise NotImplementedError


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


class OpenAIAgents(App):
    def rebuilt_call(self, reply: Any) -> object:
        return json.loads(agents.ModelResponse(reply["output"], agents.Usage(), reply["id"]).output[0].arguments)

    def agent(self) -> agents.Agent[Any]:
        tools: list[Any] = [agents.function_tool(function) for function in self.functions]
        return agents.Agent("billing", instructions=INSTRUCTIONS, tools=tools, model=MODEL)

    def start(self) -> str | None:
        return asyncio.run(self._run(self.agent(), TICKET))

    def resume(self, granted: bool) -> str | None:
        async def resumed() -> str | None:
            agent = self.agent()
            state = await agents.RunState.from_string(agent, self._saved)
            for item in state.get_interruptions():
                state.approve(item) if granted else state.reject(item)
            return await self._run(agent, state, approver=APPROVER)

        return asyncio.run(resumed())

    async def _run(self, agent: agents.Agent[Any], input: Any, **kwargs: Any) -> str | None:
        runner: Any = agents.Runner if self.options is None else openai_agents.instrument(**self.options)
        provider = agents.OpenAIProvider(openai_client=_async_openai())
        kwargs["run_config"] = agents.RunConfig(model_provider=provider, group_id="ticket-7")
        if self.mode == "stream":
            result = runner.run_streamed(agent, input, **kwargs)
            async for _ in result.stream_events():
                pass
        else:
            result = await runner.run(agent, input, **kwargs)
        if result.interruptions:
            self._saved = result.to_state().to_string()
            return None
        return str(result.final_output)


class PydanticAI(App):
    def rebuilt_call(self, reply: Any) -> object:
        return pydantic_ai.ModelMessagesTypeAdapter.validate_python([reply])[0].parts[0].args_as_dict()

    def agent(self) -> Any:
        return pydantic_ai.Agent(
            f"openai-chat:{MODEL}",
            instructions=INSTRUCTIONS,
            tools=self.functions,
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[] if self.options is None else [pydantic_adapter.instrument(**self.options)],
        )

    def start(self) -> str | None:
        return asyncio.run(self._run(TICKET))

    def resume(self, granted: bool) -> str | None:
        results = pydantic_ai.DeferredToolResults(
            approvals=dict.fromkeys(self._waiting, granted), answered_by=dict.fromkeys(self._waiting, APPROVER)
        )
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(self._saved)
        return asyncio.run(self._run(message_history=history, deferred_tool_results=results))

    async def _run(self, *prompt: str, **kwargs: Any) -> str | None:
        if self.mode == "stream":
            async with self.agent().run_stream(*prompt, conversation_id="ticket-7", **kwargs) as result:
                output = await result.get_output()
        else:
            result = await self.agent().run(*prompt, conversation_id="ticket-7", **kwargs)
            output = result.output
        if isinstance(output, str):
            return output
        self._saved, self._waiting = result.all_messages_json(), [it.tool_call_id for it in output.approvals]
        return None


class ChatLoop(App):
    def rebuilt_call(self, reply: Any) -> object:
        (choice,) = openai.types.chat.ChatCompletion.model_validate(reply).choices
        return json.loads(choice.message.tool_calls[0].function.arguments)

    def start(self) -> str | None:
        self.history: list[Any] = [{"role": "user", "content": TICKET}]
        self._calls: list[Any] = []
        return self._run(None)

    def resume(self, granted: bool) -> str | None:
        return self._run((self._token, untaken.Answer(granted=granted, approver=APPROVER)))

    def _run(self, resume: tuple[str, untaken.Answer] | None) -> str | None:
        options: Options = {"session": "ticket-7", **(self.options or {})}
        block = loop.instrument(self.functions, input=TICKET, resume=resume, **options)
        try:
            with nullcontext() if self.options is None else block as tools:
                return asyncio.run(self._loop(tools))
        except untaken.ApprovalRequired as waiting:
            self._token = waiting.token
            return None

    async def _loop(self, tools: loop.Loop | None) -> str:
        while True:
            while self._calls:
                call = self._calls[0]
                if tools is None:
                    self.tell(self.bare(call))
                else:
                    self.tell(await tools.acall(call) if self.mode == "async" else tools.call(call))
                del self._calls[0]
            text, self._calls = await self.ask()
            if not self._calls:
                return text

    def definitions(self) -> list[Any]:
        return [pydantic_ai.Tool(function).tool_def for function in self.functions]

    def result_of(self, name: str, arguments: dict[str, Any]) -> str:
        result = next(it for it in self.functions if it.__name__ == name)(**arguments)
        return result if isinstance(result, str) else json.dumps(result)

    def tell(self, result: Any) -> None:
        self.history.append(result)

    def bare(self, call: Any) -> Any:
        content = self.result_of(call.function.name, json.loads(call.function.arguments))
        return {"role": "tool", "tool_call_id": call.id, "content": content}

    async def ask(self) -> tuple[str, list[Any]]:
        functions = [{"name": it.name, "parameters": it.parameters_json_schema} for it in self.definitions()]
        request: Any = {
            "model": MODEL,
            "messages": [{"role": "system", "content": INSTRUCTIONS}, *self.history],
            "tools": [{"type": "function", "function": it} for it in functions],
            "tool_choice": "auto",
        }
        if self.mode == "async":
            async with _async_openai() as client:
                reply = await client.chat.completions.create(**request)
        elif self.mode == "stream":
            with _openai().chat.completions.stream(**request) as stream:
                reply = stream.get_final_completion()
        else:
            reply = _openai().chat.completions.create(**request)
        self.history.append(message := reply.choices[0].message)
        return message.content, list(message.tool_calls or ())


class ResponsesLoop(ChatLoop):
    def rebuilt_call(self, reply: Any) -> object:
        return json.loads(openai.types.responses.Response.model_validate(reply).output[0].arguments)

    def bare(self, call: Any) -> Any:
        output = self.result_of(call.name, json.loads(call.arguments))
        return {"type": "function_call_output", "call_id": call.call_id, "output": output}

    async def ask(self) -> tuple[str, list[Any]]:
        tools = [
            {"type": "function", "name": it.name, "parameters": it.parameters_json_schema} for it in self.definitions()
        ]
        request: Any = {"model": MODEL, "instructions": INSTRUCTIONS, "input": self.history, "tools": tools}
        if self.mode == "stream":
            async with _async_openai() as client:
                *_, last = [event async for event in await client.responses.create(**request, stream=True)]
            reply = last.response
        else:
            reply = _openai().responses.create(**request)
        self.history += reply.output
        return reply.output_text, [item for item in reply.output if item.type == "function_call"]


class AnthropicLoop(ChatLoop):
    def rebuilt_call(self, reply: Any) -> object:
        return anthropic.types.Message.model_validate(reply).content[0].input

    def tell(self, result: Any) -> None:
        self.history.append({"role": "user", "content": [result]})

    def bare(self, call: Any) -> Any:
        return {"type": "tool_result", "tool_use_id": call.id, "content": self.result_of(call.name, call.input)}

    async def ask(self) -> tuple[str, list[Any]]:
        tools = [{"name": it.name, "input_schema": it.parameters_json_schema} for it in self.definitions()]
        request: Any = {
            "model": MODEL,
            "max_tokens": 500,
            "system": INSTRUCTIONS,
            "messages": self.history,
            "tools": tools,
        }
        if self.mode == "stream":
            with _anthropic().messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = _anthropic().messages.create(**request)
        self.history.append({"role": "assistant", "content": reply.content})
        text = "".join(block.text for block in reply.content if block.type == "text")
        return text, [block for block in reply.content if block.type == "tool_use"]


APPS: list[tuple[type[App], Mode]] = [
    (CreatedAgent, "sync"),
    (CreatedAgent, "async"),
    (CreatedAgent, "stream"),
    (BuiltGraph, "async"),
    (BuiltGraph, "stream"),
    (OpenAIAgents, "async"),
    (OpenAIAgents, "stream"),
    (PydanticAI, "async"),
    (PydanticAI, "stream"),
    (ChatLoop, "async"),
    (ChatLoop, "stream"),
    (ResponsesLoop, "sync"),
    (ResponsesLoop, "stream"),
    (AnthropicLoop, "sync"),
    (AnthropicLoop, "stream"),
]
