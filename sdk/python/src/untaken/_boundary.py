"""Boundaries: the points at which a replay can answer in place of the app's code.

Each decision, model call, tool call, observation, approval, clock reading and random draw is a boundary. The app's
code for any of them runs only through `run_boundary`. sdk/REPLAY.md describes the questions and answers.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from untaken._replay import REPLAYING
from untaken._replay.client import replay_client
from untaken._replay.exceptions import decode_error, encode_error
from untaken._serialization import Json, to_json_value
from untaken._sync_async import Caller, resolve_coroutine

AppCode = Callable[[], Any]
"""The app's code for a boundary, ready to be called. It may return an awaitable."""


class Boundary:
    """Describes one step to the replay engine, and carries out its answer. The methods are used only under replay."""

    kind: ClassVar[str]
    simulator: AppCode | None = None
    """The code to run for the answer `simulate`."""

    def __init__(self, site: str) -> None:
        self.site = site

    def question(self) -> Json:
        """The fields of the `ask` message that are specific to this kind of boundary."""
        return {}

    def decode_value(self, answer: Json) -> Any:
        """The value to return for the answer `use`."""
        return answer["value"]

    def decode_error(self, error: Json) -> BaseException:
        """The exception to raise for the answer `fail`."""
        return decode_error(error, {})

    def pause(self) -> Any:
        """Handles the answer `pause`."""
        replay_client.stop_as_unsupported(self.site, f"this SDK cannot pause this {self.kind}")

    def prepare_live(self, answer: Json, app_code: AppCode) -> AppCode:
        """The code to run for the answer `live`, with any changes that the answer asks for."""
        return app_code

    def encode_value(self, value: Any) -> Json | None:
        """The fields of the `tell` message for a value, or `None` if the engine expects no message."""
        return {"value": to_json_value(value)}

    def encode_error(self, error: BaseException) -> Json:
        """The `error` field of the `tell` message."""
        return encode_error(error, {})

    def report_live(self) -> Json:
        """Any further fields of the `tell` message, whether the app's code returned or raised."""
        return {}


async def run_boundary(boundary: Boundary, caller: Caller, app_code: AppCode) -> Any:
    """Returns the boundary's value. Outside a replay that is always the result of the app's code."""
    if not REPLAYING:
        return await caller(app_code)

    turn, answer = replay_client.ask(boundary.site, {"kind": boundary.kind, **boundary.question()})
    match answer["do"]:
        case "use":
            return boundary.decode_value(answer)
        case "fail":
            raise boundary.decode_error(answer["error"])
        case "pause":
            return boundary.pause()
        case "live":
            code = boundary.prepare_live(answer, app_code)
        case "simulate" if boundary.simulator is not None:
            code = boundary.simulator
        case other:
            replay_client.stop_as_unsupported(boundary.site, f"this SDK cannot do `{other}` for a {boundary.kind}")

    try:
        value = resolve_coroutine(await caller(code))
    except BaseException as error:
        # Even a cancelled step must send `tell`, because the sandbox allows connections until that message.
        replay_client.tell(turn, boundary.site, {"error": boundary.encode_error(error), **boundary.report_live()})
        raise
    fields = boundary.encode_value(value)
    if fields is not None:
        replay_client.tell(turn, boundary.site, {**fields, **boundary.report_live()})
    return value


def report_boundary(boundary: Boundary) -> None:
    """Reports a boundary whose outcome is already fixed. Any answer but `stop` is ignored."""
    if REPLAYING:
        replay_client.ask(boundary.site, {"kind": boundary.kind, **boundary.question()})
