"""On a version that it cannot handle, an adapter steps aside, unless it has a policy to enforce."""

from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

import pytest

from untaken.adapters._intercept import IncompatibleFramework, intercept

from .provider import Provider
from .shop import refund

AGENT = """
import sys
sys.path.insert(0, {tests!r})
{upgrade}
import untaken
from adapters.frameworks.{module} import {kind} as App
from adapters.shop import Shop, options

shop = Shop()
def start(**options):
    try:
        print(App("async", shop.tools, options).start(), shop.refunds)
    except RuntimeError as error:
        print(error)

start(**options())
with untaken.workflow("desk", policy=options()["policy"]):
    start()
start(**options(observe_only=True))
start()
"""
# Each leaves the framework working, as its next release would be.
UPGRADES = {
    "runners.OpenAIAgents": """
import agents.run_internal.tool_execution as module
invoke = module._invoke_function_tool_with_metadata
async def renamed(*, function_tool, context, producer, on_timed_return, **rest):
    return await invoke(function_tool=function_tool, context=context, **rest)
module._invoke_function_tool_with_metadata = renamed
""",
    "graphs.CreatedAgent": """
import langchain.agents, langchain_core.tools.base as module
class Moved(type(module)):
    def __getattribute__(self, name):
        if name == "_format_output":
            raise AttributeError(name)
        return super().__getattribute__(name)
module.__class__ = Moved
""",
    "typed.PydanticAI": """
import pydantic_ai._output as module
execute = module.execute_output_function
module.execute_output_function = lambda schema, **options: execute(schema, **options)
""",
    "loops.ChatLoop": """
import openai._base_client as module
request = module.SyncAPIClient.request
module.SyncAPIClient.request = lambda self, kind, options, **rest: request(self, kind, options, **rest)
""",
}


@pytest.mark.parametrize("app", UPGRADES)
def test_an_unknown_version(app: str, provider: Provider, script: Callable[..., CompletedProcess[str]]) -> None:
    provider.play(refund(900), "Done.", refund(40), "Done.")
    module, kind = app.split(".")

    done = script(AGENT.format(tests=str(Path(__file__).parents[1]), upgrade=UPGRADES[app], module=module, kind=kind))

    *refusals, observed, recorded = done.stdout.splitlines()
    assert ["cannot enforce the policy" in line for line in refusals] == [True, True]
    assert (observed, recorded) == ("Done. [900]", "Done. [900, 40]")
    assert done.stderr.count("cannot work with this version") == 1


@pytest.mark.parametrize(
    ("original", "fits"),
    [
        (lambda tool, *, context: None, True),
        (lambda tool, strict=True, *, context, producer=None: None, True),
        (lambda *args, **kwargs: None, True),
        (lambda agent, tool, *, context: None, False),
        (lambda tool, context: None, False),
        (lambda tool, *, ctx: None, False),
        (lambda *, context: None, False),
    ],
)
def test_a_functions_shape_is_checked_before_it_is_wrapped(original: Any, fits: bool) -> None:
    def around(value: object, function: Any, tool: object, *args: Any, context: object, **kwargs: Any) -> None: ...

    framework = type("Framework", (), {"invoke": original})
    if fits:
        intercept(framework, "invoke", lambda: True, around)
    else:
        with pytest.raises(IncompatibleFramework):
            intercept(framework, "invoke", lambda: True, around)
