"""Decision telemetry for AI agents: what was chosen, what was passed over, and why. See docs/python.md."""

from untaken._approval import Answer, ApprovalRequest
from untaken._candidate import Candidate, Pick, Rejection
from untaken._carrier import activate, bind, environ, inject
from untaken._choice import Choice
from untaken._decide import adecide, decide, record_decision
from untaken._declaration import Tool
from untaken._draws import now, random
from untaken._errors import ApprovalRequired, Denied, PolicyError
from untaken._integrations import propagate, tag_logs
from untaken._model import Prompt, Reply
from untaken._model_call import acall_model, call_model
from untaken._observation import aobserve, observe
from untaken._policy.rules import Policy
from untaken._process import flush, init
from untaken._replay import REPLAYING as _REPLAYING
from untaken._replay import is_replay
from untaken._retrieval import aretrieve, retrieve
from untaken._run_annotations import consume, iteration, outcome, recover, run_id
from untaken._tool import annotate, tool
from untaken._verdict import Verdict
from untaken._workflow import resume, workflow

if _REPLAYING:
    from untaken._replay import isolation as _isolation

    _isolation.install()

__all__ = [
    "Answer",
    "ApprovalRequest",
    "ApprovalRequired",
    "Candidate",
    "Choice",
    "Denied",
    "Pick",
    "Policy",
    "PolicyError",
    "Prompt",
    "Rejection",
    "Reply",
    "Tool",
    "Verdict",
    "acall_model",
    "activate",
    "adecide",
    "annotate",
    "aobserve",
    "aretrieve",
    "bind",
    "call_model",
    "consume",
    "decide",
    "environ",
    "flush",
    "init",
    "inject",
    "is_replay",
    "iteration",
    "now",
    "observe",
    "outcome",
    "propagate",
    "random",
    "record_decision",
    "recover",
    "resume",
    "retrieve",
    "run_id",
    "tag_logs",
    "tool",
    "workflow",
]
