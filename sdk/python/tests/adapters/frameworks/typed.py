"""On Pydantic AI."""

import asyncio
from typing import Any

import pydantic_ai

from untaken.adapters import pydantic_ai as pydantic_adapter

from .app import APPROVER, INSTRUCTIONS, MODEL, TICKET, App


class PydanticAI(App):
    def rebuilt_call(self, reply: Any) -> object:
        return pydantic_ai.ModelMessagesTypeAdapter.validate_python([reply])[0].parts[0].args_as_dict()

    def agent(self) -> Any:
        return pydantic_ai.Agent(
            f"openai-chat:{MODEL}",
            instructions=INSTRUCTIONS,
            tools=self.functions,
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[] if self.options is None else [pydantic_adapter.instrument(**self.options)],
        )

    def start(self) -> str | None:
        return asyncio.run(self._run(TICKET))

    def resume(self, granted: bool) -> str | None:
        results = pydantic_ai.DeferredToolResults(
            approvals=dict.fromkeys(self._waiting, granted), answered_by=dict.fromkeys(self._waiting, APPROVER)
        )
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(self._saved)
        return asyncio.run(self._run(message_history=history, deferred_tool_results=results))

    async def _run(self, *prompt: str, **kwargs: Any) -> str | None:
        if self.mode == "stream":
            async with self.agent().run_stream(*prompt, conversation_id="ticket-7", **kwargs) as result:
                output = await result.get_output()
        else:
            result = await self.agent().run(*prompt, conversation_id="ticket-7", **kwargs)
            output = result.output
        if isinstance(output, str):
            return output
        self._saved = result.all_messages_json()
        self._waiting = [it.tool_call_id for it in output.approvals]
        return None
