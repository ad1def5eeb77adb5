"""The options that every adapter takes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypedDict

from untaken._approval import Ask
from untaken._declaration import Check, Tool
from untaken._policy.rules import Policy


class Options(TypedDict, total=False):
    """The keyword arguments of each adapter's `instrument`. See docs/adapters.md."""

    name: str | None
    """The workflow's name. It defaults to the graph's or the agent's."""
    plan: Sequence[str] | None
    """The names of the actions that the run intends to take, in order."""
    principal: str | None
    """On whose behalf the agent acts."""
    user: str | None
    """The end user."""
    session: str | None
    """The conversation that the run belongs to. It defaults to the framework's own id for it."""
    prompt_version: str | None
    """Recorded with each model call."""
    policy: Policy | None
    """Its constraints keep tools from being offered, and its checks test each call."""
    tools: Collection[Tool] | Mapping[str, Tool]
    """Declarations for the tools that are not decorated with `untaken.tool`."""
    check: Check | None
    """Your own check, for the tools that have none. It runs before the policy."""
    ask: Ask | None
    """Answers when a call needs approval. Without it, the run pauses in the framework's own way."""
    reason: bool
    """`False` stops the adapter from asking the model for a reason with each call."""
    observe_only: bool | None
    """Records what the policy would do, but changes no request and stops no call."""


def validate_options(options: Options) -> Options:
    """Raises `TypeError` for a wrong option, so that a misspelt `policy` cannot leave an agent unchecked."""
    unknown = sorted(options.keys() - Options.__annotations__.keys())
    if unknown:
        raise TypeError(f"instrument() has no option {unknown[0]!r}. It takes {', '.join(Options.__annotations__)}")
    if not isinstance(options.get("policy"), Policy | None):
        raise TypeError("`policy` must be a Policy, as from untaken.Policy.load(path)")
    declared_tools(options)  # This raises if `tools` is wrong.
    return options


def declared_tools(options: Options) -> dict[str, Tool]:
    tools = options.get("tools", ())
    declarations = tools.values() if isinstance(tools, Mapping) else tools
    if not all(isinstance(tool, Tool) for tool in declarations):
        raise TypeError("`tools` holds declarations, such as untaken.Tool('issue_refund', effect='irreversible')")
    if isinstance(tools, Mapping):
        return {name: replace(tool, name=name) for name, tool in tools.items()}
    return {tool.name: tool for tool in tools}
