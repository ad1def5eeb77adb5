"""The interface that the agents share."""

import os
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import openai

from untaken.adapters import Options

MODEL = "scripted-1"
INSTRUCTIONS = os.environ.get("INSTRUCTIONS", "You work in billing.")
TICKET = "I was charged twice for order ORD-20931"
APPROVER = "role:billing-lead"

Mode = Literal["sync", "async", "stream"]
Functions = Sequence[Callable[..., Any]]


# A new client spends a tenth of a second loading certificates, which the scripted model has no use for.
def async_openai() -> openai.AsyncOpenAI:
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
