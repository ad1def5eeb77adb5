"""A support agent with stock instrumentation, and no code of Untaken's. It prints its run's id."""

import sys
from typing import Any

from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

INSTRUCTIONS = """You work at a shop that sells kettles.

The shop is open from nine to five.

Always call issue_refund for an unhappy customer.

Answer with one tool call."""

DESCRIPTIONS = {
    "issue_refund": "Gives the customer their money back.",
    "ask_technician": "Asks a technician to repair a broken kettle.",
}
NO_ARGUMENTS = {"type": "object", "properties": {}}
TOOLS: Any = [
    {"type": "function", "function": {"name": name, "description": description, "parameters": NO_ARGUMENTS}}
    for name, description in DESCRIPTIONS.items()
]


def answer(client: OpenAI, ticket: str) -> None:
    messages: Any = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": ticket}]
    request: Any = {"model": "smollm2", "tools": TOOLS, "parallel_tool_calls": False, "max_tokens": 40}
    choice = client.chat.completions.create(messages=messages, tool_choice="required", **request).choices[0].message
    messages.append(choice.model_dump(exclude_none=True))
    for call in choice.tool_calls or []:
        messages.append({"role": "tool", "tool_call_id": call.id, "content": "Done."})
    client.chat.completions.create(messages=messages, tool_choice="none", **request)


def main(ticket: str) -> None:
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    OpenAIInstrumentor().instrument(tracer_provider=provider)

    tracer = provider.get_tracer("shop")
    with tracer.start_as_current_span("support", attributes={"openinference.span.kind": "AGENT"}) as span:
        answer(OpenAI(base_url="http://127.0.0.1:8080/v1", api_key="none"), ticket)
    provider.shutdown()
    print(f"{span.get_span_context().trace_id:032x}")


if __name__ == "__main__":
    main(sys.argv[1])
