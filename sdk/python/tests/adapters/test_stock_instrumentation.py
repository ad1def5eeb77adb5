"""With a framework's own OpenTelemetry instrumentation on as well, nothing counts twice."""

from pathlib import Path
from typing import Any

import pytest

from .provider import INPUT_TOKENS, OUTPUT_TOKENS, Provider
from .record import RecordedRun
from .shop import refund, search

APP = """
    import os, sys
    sys.path.insert(0, sys.argv[1])

    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ["UNTAKEN_ENDPOINT"] + "/v1/traces")))
    trace.set_tracer_provider(provider)

    from adapters import apps
    from adapters.shop import Shop, options

    {switch_on}
    app = apps.{app}("async", Shop().tools, options())
    assert (app.start(), app.resume(True)) == (None, "Done.")
"""

STOCK = {
    "PydanticAI": ("import pydantic_ai; pydantic_ai.Agent.instrument_all()", "invoke_agent"),
    "CreatedAgent": (
        "from openinference.instrumentation.langchain import LangChainInstrumentor as I; I().instrument()",
        "ChatOpenAI",
    ),
}


@pytest.mark.parametrize("app", STOCK)
def test_each_call_and_token_counts_once(app: str, provider: Provider, record: RecordedRun, script: Any) -> None:
    switch_on, stock_span = STOCK[app]
    provider.play(search(), refund(149), "Done.")

    script(APP.format(switch_on=switch_on, app=app), Path(__file__).parents[1])

    assert any(name.startswith(stock_span) for (name,) in record.rows("spans", "name"))
    assert record.rows("runs", "workflow, status, model_calls, input_tokens, output_tokens") == [
        ("support", "success", 3, 3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)
    ]
    assert record.actions("name, status") == [("search_billing", "success"), ("issue_refund", "success")]
    assert record.actions("approval_status") == [(None,), ("granted",)]
    approvals = record.rows("approvals", "status")
    assert approvals == [("granted",)]
    assert record.rows("decisions", "evidence") == [("recorded",)] * 3


def test_a_tool_that_interrupts_counts_once(provider: Provider, record: RecordedRun, script: Any) -> None:
    provider.play(refund(40), "Done.")
    switch_on = f"""{STOCK["CreatedAgent"][0]}
    from langgraph.types import interrupt

    def issue_refund(charge_id: str, amount: int) -> str:
        "Refund a charge."
        return str(interrupt("Sure?"))
    """

    source = APP.format(switch_on=switch_on, app="CreatedAgent").replace("Shop().tools", "[issue_refund]")
    script(source, Path(__file__).parents[1])

    assert record.actions("name, status, approval_status") == [("issue_refund", "success", "granted")]
    assert (record.rows("approvals", "status"), record.rows("gaps", "kind")) == ([("granted",)], [])
