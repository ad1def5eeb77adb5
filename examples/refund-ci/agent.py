"""A refund agent: a plain tool loop on the OpenAI client."""

import json
import os
import sys
from datetime import date
from pathlib import Path
from typing import Any

import untaken
from openai import OpenAI
from tools import SCHEMAS, TOOLS
from untaken.adapters.loop import instrument

HERE = Path(__file__).parent
POLICY = untaken.Policy.load(HERE / "policy.toml")
MAX_TURNS = 6

# The client insists on a key, though a replay sends no request.
client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY") or "none")


def ask_lead(request: untaken.ApprovalRequest) -> untaken.Answer:
    """A real app would ask a person here."""
    return untaken.Answer(granted=True, approver="role:billing-lead")


def handle(ticket: str) -> str:
    with instrument(TOOLS, name="refunds", input={"ticket": ticket}, policy=POLICY, ask=ask_lead) as loop:
        rules = untaken.observe("refund_rules", json.loads((HERE / "refund_rules.json").read_text()))
        prompt = (HERE / "prompt.txt").read_text().format(today=date.today(), rules=json.dumps(rules))
        messages: list[Any] = [{"role": "system", "content": prompt}, {"role": "user", "content": ticket}]
        for _ in range(MAX_TURNS):
            completion = client.chat.completions.create(model="gpt-4.1-mini", messages=messages, tools=SCHEMAS)
            reply = completion.choices[0].message
            if not reply.tool_calls:
                untaken.outcome("success")
                return f"{reply.content}\nThe billing team"
            messages += [reply, *map(loop.call, reply.tool_calls)]
        raise RuntimeError(f"the model gave no answer in {MAX_TURNS} turns")


if __name__ == "__main__":
    print(handle(sys.argv[1]))
