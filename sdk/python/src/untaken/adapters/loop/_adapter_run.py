"""The adapter's run for a plain loop, which knows the app's functions."""

import inspect
from collections.abc import Callable, Container, Mapping
from typing import Any, NoReturn

from untaken._approval import Answer
from untaken._resume_token import ResumeToken
from untaken._run import RunOptions, RunPart
from untaken._sync_async import Caller

from .._adapter_run import AdapterRun
from .._options import Options
from .._proposed_call import ProposedCall, ToolInfo
from ._stream_recorder import StreamRecorder

Function = Callable[..., Any]


class LoopRun(AdapterRun):
    def __init__(self, options: Options, functions: Mapping[str, Function], answer: Answer | None) -> None:
        super().__init__(options)
        self.functions = functions
        self._answer = answer
        self.stream_recorders: list[StreamRecorder] = []
        self.parameters: dict[str, Container[str]] = {}
        """The parameters of each tool, from the latest request that offered it."""

    async def check_ahead(self, caller: Caller, call: ProposedCall) -> None:
        """Does nothing, as there is no framework to pause. A call that has to wait raises `ApprovalRequired`."""

    def _reopen(self, token: str, options: RunOptions) -> list[RunPart]:
        if not isinstance(self._answer, Answer):
            raise TypeError("`resume` takes a token and an untaken.Answer")
        return [ResumeToken.decode(token).resume(self._answer, options)]

    def to_proposed_call(self, call_id: str, name: str, arguments: object) -> ProposedCall:
        function = self.functions.get(name)
        parameters = self.parameters.get(name)
        if parameters is None:
            # A resumed run makes its call before any request, so the tool's schema has not been seen.
            parameters = inspect.signature(function).parameters if function else ()
        return self.make_proposed_call(call_id, name, arguments, parameters, ToolInfo(function))

    def free_text_call(self, call_id: str, name: str, text: object) -> ProposedCall:
        """For a custom tool, which takes free text. The text is named after the function's first parameter."""
        function = self.functions.get(name)
        parameters = inspect.signature(function).parameters if function else ()
        parameter = next(iter(parameters), "input")
        return ProposedCall(call_id, self.declaration(name, ToolInfo(function)), {parameter: text})

    def function_for(self, call: ProposedCall) -> Function:
        """Returns the function to run. An invalid call gets a function that raises, so that a failure is recorded."""
        if call.name in self.functions and call.has_valid_json:
            return self.functions[call.name]
        problem = "arguments that are not a JSON object" if call.name in self.functions else "no such function"

        def fail(**_: object) -> NoReturn:
            raise ValueError(f"the model called {call.name!r}: {problem}")

        return fail
