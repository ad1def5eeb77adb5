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
    plan: Sequence[str] | None
    principal: str | None
    user: str | None
    session: str | None
    prompt_version: str | None
    policy: Policy | None
    tools: Collection[Tool] | Mapping[str, Tool]
    check: Check | None
    ask: Ask | None
    reason: bool
    observe_only: bool | None


def checked(options: Options) -> Options:
    """A misspelt `policy` must not leave an agent with none."""
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"instrument() has no option {unknown[0]!r}. It takes {', '.join(Options.__annotations__)}")
    if not isinstance(options.get("policy"), Policy | None):
        raise TypeError("`policy` must be a Policy, as from untaken.Policy.load(path)")
    declared(options)
    return options


def declared(options: Options) -> dict[str, Tool]:
    tools = options.get("tools", ())
    if not all(isinstance(tool, Tool) for tool in (tools.values() if isinstance(tools, Mapping) else tools)):
        raise TypeError("`tools` holds declarations, such as untaken.Tool('issue_refund', effect='irreversible')")
    if isinstance(tools, Mapping):
        return {name: replace(tool, name=name) for name, tool in tools.items()}
    return {tool.name: tool for tool in tools}
