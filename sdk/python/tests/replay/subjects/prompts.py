"""Agents that call a model without an adapter."""

import untaken

PROMPT = untaken.Prompt("small", "I was charged twice", instructions="Be fair.")


@untaken.workflow("reads")
def reads_messages() -> None:
    untaken.call_model(PROMPT, lambda prompt: f"{prompt.instructions} {prompt.messages}")


@untaken.workflow("ignores")
def ignores_messages() -> None:
    untaken.call_model(PROMPT, lambda prompt: f"{prompt.instructions} {PROMPT.messages}")
