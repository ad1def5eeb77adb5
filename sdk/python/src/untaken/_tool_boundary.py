"""How a tool call is replayed."""

from functools import partial
from typing import Any, NoReturn

from untaken._authorization import Authorization
from untaken._boundary import AppCode, Boundary
from untaken._replay.client import replay_client
from untaken._replay.deserialization import deserialize, return_type
from untaken._replay.exceptions import decode_error, encode_error
from untaken._serialization import Json, to_json_value
from untaken._tool_call import ToolCall


class ToolBoundary(Boundary):
    kind = "tool"

    def __init__(self, site: str, call: ToolCall, authorization: Authorization, *, is_denied: bool = False) -> None:
        super().__init__(site)
        self._call = call
        self._authorization = authorization
        self._is_denied = is_denied
        if call.tool.simulator is not None:
            self.simulator = partial(call.tool.simulator, **authorization.arguments)

    def question(self) -> Json:
        verdict = self._authorization.verdict
        return {
            "arguments": to_json_value(self._authorization.arguments),
            "effect": self._call.tool.effect,
            "outcome": verdict.outcome if verdict else None,
            "denied": self._is_denied,
            "simulated": self.simulator is not None,
            "subagent": self._call.is_subagent,
        }

    def decode_value(self, answer: Json) -> Any:
        if self._call.function is None:
            return answer["value"]
        return deserialize(answer["value"], return_type(self._call.function))

    def decode_error(self, error: Json) -> BaseException:
        tool_module = getattr(self._call.function, "__module__", None)
        return decode_error(error, self._call.tool.errors, tool_module)

    def pause(self) -> Any:
        if self._call.attempt is None:
            return super().pause()
        raise self._call.attempt.make_replayed_interruption()

    def prepare_live(self, answer: Json, app_code: AppCode) -> AppCode:
        if self._call.tool.effect != "read" and not self._call.is_subagent:
            refuse_write(self.site, self._call.tool.name)
        return app_code

    def encode_error(self, error: BaseException) -> Json:
        return encode_error(error, self._call.tool.errors)


def refuse_write(site: str, tool_name: str) -> NoReturn:
    """Stops a rollout that was about to run a tool which may write."""
    replay_client.stop_as_unsupported(site, f"{tool_name} is not declared a read, so it never runs under replay")
