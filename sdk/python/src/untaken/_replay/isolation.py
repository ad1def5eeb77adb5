"""Keeps a process under replay from exporting traces, and puts every process that it starts under replay too."""

import functools
import os
import subprocess
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from untaken._replay import ENGINE_ADDRESS, REPLAY_VARIABLE

# The app's exporters are turned off, or they would mix rollouts with production's runs whenever a live step let them
# connect.
_REPLAY_ENVIRONMENT = {
    REPLAY_VARIABLE: ENGINE_ADDRESS,
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


class _SpawnFunction(NamedTuple):
    """A function that starts a process, and can give it an environment of its own."""

    owner: object
    name: str
    env_position: int


_SPAWN_FUNCTIONS = [
    _SpawnFunction(subprocess.Popen, "__init__", env_position=11),
    _SpawnFunction(os, "execve", env_position=2),
    _SpawnFunction(os, "posix_spawn", env_position=2),
    _SpawnFunction(os, "posix_spawnp", env_position=2),
]


def install() -> None:
    os.environ.update(_REPLAY_ENVIRONMENT)
    for function in _SPAWN_FUNCTIONS:
        if hasattr(function.owner, function.name):
            original = getattr(function.owner, function.name)
            setattr(function.owner, function.name, _wrap_spawn_function(original, function.env_position))


def _wrap_spawn_function(spawn: Callable[..., Any], env_position: int) -> Callable[..., Any]:
    @functools.wraps(spawn)
    def spawn_under_replay(*args: Any, **kwargs: Any) -> Any:
        positionals = list(args)
        if len(positionals) > env_position:
            positionals[env_position] = _add_replay_variables(positionals[env_position])
        else:
            kwargs["env"] = _add_replay_variables(kwargs.get("env"))
        return spawn(*positionals, **kwargs)

    return spawn_under_replay


def _add_replay_variables(env: Mapping[Any, Any] | None) -> dict[str, Any]:
    if env is None:
        env = os.environ
    # Names may be bytes, and are decoded so that the replay's variables replace them.
    variables = {os.fsdecode(name): value for name, value in env.items()}
    return variables | _REPLAY_ENVIRONMENT
