"""Each of the agents, in each way that it can be run."""

from .frameworks.anthropic_loop import AnthropicLoop
from .frameworks.app import App, Mode
from .frameworks.graphs import BuiltGraph, CreatedAgent
from .frameworks.loops import ChatLoop, ResponsesLoop
from .frameworks.runners import OpenAIAgents
from .frameworks.typed import PydanticAI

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
