"""One agent in each framework, with that framework's stock instrumentation and nothing of ours.

Run it as `python stock_agents.py NAME`. It sends its spans to UNTAKEN_ENDPOINT.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODEL = "gpt-4.1-mini"
INSTRUCTIONS = "You settle billing questions.\n\nVerify a charge before you refund it."
REQUEST = 'Zoë was charged twice for "order 7".'


def find_charge(order: int) -> str:
    """Find the charges of an order."""
    if order != 7:
        return "There is no such order."
    return '{"charges":  ["ch_1", "ch_2"], "note": "Zoë"}'


def issue_refund(charge_id: str, cents: int) -> str:
    """Refund a charge."""
    return "Refunded."


TOOLS = [find_charge, issue_refund]


def pydantic_ai(prefix: str) -> None:
    from pydantic_ai import Agent

    Agent.instrument_all()
    settings = {"temperature": 0.2, "max_tokens": 500}
    Agent(f"{prefix}:{MODEL}", instructions=INSTRUCTIONS, tools=TOOLS, model_settings=settings).run_sync(REQUEST)


def langchain() -> None:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    model = ChatOpenAI(model=MODEL, temperature=0.2, max_tokens=500)
    create_agent(model, TOOLS, system_prompt=INSTRUCTIONS).invoke({"messages": [("user", REQUEST)]})


def openai_agents() -> None:
    os.environ.pop("OPENAI_AGENTS_DISABLE_TRACING", None)
    from agents import Agent, ModelSettings, Runner, function_tool
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    # This replaces the processor that would send traces to OpenAI.
    OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)
    tools = [function_tool(tool) for tool in TOOLS]
    settings = ModelSettings(temperature=0.2, max_tokens=500)
    agent = Agent("billing", instructions=INSTRUCTIONS, model=MODEL, tools=tools, model_settings=settings)
    Runner.run_sync(agent, REQUEST)


def anthropic_loop() -> None:
    from anthropic import Anthropic, beta_tool
    from openinference.instrumentation.anthropic import AnthropicInstrumentor

    AnthropicInstrumentor().instrument()
    tools = {tool.__name__: beta_tool(tool) for tool in TOOLS}
    definitions = [tool.to_dict() for tool in tools.values()]
    tracer = trace.get_tracer("billing")

    # The instrumentation keeps only the last result of each message, so the tools need spans.
    def run_tool(use: Any) -> dict[str, str]:
        attributes = {"gen_ai.tool.name": use.name, "gen_ai.tool.call.id": use.id}
        with tracer.start_as_current_span(use.name, attributes=attributes) as span:
            result = tools[use.name].call(use.input)
            span.set_attribute("gen_ai.tool.call.result", result)
        return {"type": "tool_result", "tool_use_id": use.id, "content": result}

    messages = [{"role": "user", "content": REQUEST}]
    with tracer.start_as_current_span("billing"):
        while True:
            reply = Anthropic().messages.create(
                model="claude-small", max_tokens=500, system=INSTRUCTIONS, tools=definitions, messages=messages
            )
            if reply.stop_reason != "tool_use":
                return
            results = [run_tool(use) for use in reply.content]
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


AGENTS: dict[str, Callable[[], None]] = {
    "pydantic-ai-chat": lambda: pydantic_ai("openai-chat"),
    "pydantic-ai-responses": lambda: pydantic_ai("openai-responses"),
    "langchain": langchain,
    "openai-agents": openai_agents,
    "anthropic": anthropic_loop,
}

if __name__ == "__main__":
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["UNTAKEN_ENDPOINT"] + "/v1/traces")))
    trace.set_tracer_provider(provider)
    AGENTS[sys.argv[1]]()
    provider.shutdown()
