"""Sends a ticket to the desk whose description is nearest in meaning, by a real embedding model."""

import sys
from pathlib import Path

import numpy as np
import untaken
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from tokenizers import Tokenizer
from untaken import Candidate, Policy

MODEL = "Xenova/all-MiniLM-L6-v2"

# What each desk handles, and how many milliseconds it takes to accept a ticket.
DESKS = {
    "billing": ("Charges, invoices, card payments and refunds", 300),
    "disputes": ("A card was charged twice, or charged for something that was never ordered", 8000),
    "shipping": ("Parcels that are late, lost or damaged in delivery", 300),
    "accounts": ("Passwords, logging in and locked accounts", 200),
}

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
encoder = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))


def embed(text: str) -> NDArray[np.float32]:
    """The mean of the tokens' vectors, without the padding, at unit length."""
    tokens = tokenizer.encode(text)
    inputs = {"input_ids": [tokens.ids], "attention_mask": [tokens.attention_mask], "token_type_ids": [tokens.type_ids]}
    vectors = encoder.run(None, inputs)[0][0]
    mean: NDArray[np.float32] = np.average(vectors, axis=0, weights=tokens.attention_mask)
    return mean / np.linalg.norm(mean)


@untaken.tool(effect="reversible", safe=["desk"])
def assign(ticket: str, desk: str) -> None:
    print(f"Assigned to {desk}")


@untaken.workflow("triage", policy=Policy.load(Path(__file__).with_name("policy.toml")))
def triage(ticket: str) -> None:
    meaning = embed(ticket)
    candidates = [
        Candidate(desk, score=round(float(meaning @ embed(about)), 3), expected_latency_ms=latency)
        for desk, (about, latency) in DESKS.items()
    ]
    with untaken.decide("desk", candidates, kind="route", model=MODEL, state=ticket) as choice:
        assign(ticket, choice.name or "front_desk")
    untaken.outcome("success" if choice else "partial")
    print(f"untaken show {untaken.run_id()}")


if __name__ == "__main__":
    triage(sys.argv[1])
