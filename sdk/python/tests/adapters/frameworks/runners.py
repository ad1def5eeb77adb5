"""On the OpenAI Agents SDK."""

import asyncio
import json
from typing import Any

import agents

from untaken.adapters import openai_agents

from .app import APPROVER, INSTRUCTIONS, MODEL, TICKET, App, async_openai


class OpenAIAgents(App):
    def rebuilt_call(self, reply: Any) -> object:
        return json.loads(agents.ModelResponse(reply["output"], agents.Usage(), reply["id"]).output[0].arguments)

    def agent(self) -> agents.Agent[Any]:
        tools: list[Any] = [agents.function_tool(function) for function in self.functions]
        return agents.Agent("billing", instructions=INSTRUCTIONS, tools=tools, model=MODEL)

    def start(self) -> str | None:
        return asyncio.run(self._run(self.agent(), TICKET))

    def resume(self, granted: bool) -> str | None:
        async def resumed() -> str | None:
            agent = self.agent()
            state = await agents.RunState.from_string(agent, self._saved)
            for item in state.get_interruptions():
                state.approve(item) if granted else state.reject(item)
            return await self._run(agent, state, approver=APPROVER)

        return asyncio.run(resumed())

    async def _run(self, agent: agents.Agent[Any], input: Any, **kwargs: Any) -> str | None:
        runner: Any = agents.Runner if self.options is None else openai_agents.instrument(**self.options)
        provider = agents.OpenAIProvider(openai_client=async_openai())
        kwargs["run_config"] = agents.RunConfig(model_provider=provider, group_id="ticket-7")
        if self.mode == "stream":
            result = runner.run_streamed(agent, input, **kwargs)
            async for _ in result.stream_events():
                pass
        else:
            result = await runner.run(agent, input, **kwargs)
        if result.interruptions:
            self._saved = result.to_state().to_string()
            return None
        return str(result.final_output)
