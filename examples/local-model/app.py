"""A support agent whose choice is sampled from a small local language model."""

import sys
from functools import cache
from typing import Any

import torch
import untaken
from transformers import AutoModelForCausalLM, AutoTokenizer
from untaken import Candidate, Pick, Prompt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def load() -> tuple[Any, Any]:
    """Called inside the model call: under replay, only live code may reach the network."""
    return AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def sample(question: str, answers: list[str]) -> str:
    """Samples the reply's first token, among those that begin one of the answers."""
    tokenizer, model = load()
    chat = [{"role": "user", "content": question}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    first_tokens = [tokenizer.encode(answer)[0] for answer in answers]
    with torch.inference_mode():
        probabilities = model(**inputs).logits[0, -1, first_tokens].softmax(dim=0)
    return answers[int(probabilities.multinomial(1))]


@untaken.tool(effect="irreversible", safe=["amount"], mutation_id="refund_id")
def issue_refund(amount: int) -> dict[str, str]:
    return {"refund_id": "re_77TgH2m"}


@untaken.tool(effect="reversible")
def escalate(ticket: str) -> dict[str, str]:
    return {"queue": "billing"}


@untaken.workflow("support")
def handle(ticket: str) -> str | None:
    question = f'A customer writes: "{ticket}" Should we refund them? Answer Yes or No.'

    def choose(eligible: list[Candidate]) -> Pick:
        answer = untaken.call_model(Prompt(MODEL, question), lambda: sample(question, ["Yes", "No"]))
        return Pick("issue_refund" if answer == "Yes" else "escalate", rationale=f"Asked whether to refund: {answer}")

    if untaken.decide("resolve", ["issue_refund", "escalate"], choose=choose).name == "issue_refund":
        issue_refund(149)
    else:
        escalate(ticket)
    untaken.outcome("success")
    return untaken.run_id()


if __name__ == "__main__":
    print(handle(sys.argv[1]))
