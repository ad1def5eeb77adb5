"""Plays a wire case through the public interface."""

import contextvars
from contextlib import nullcontext, suppress

import cases
import untaken
from untaken import Answer, ApprovalRequired, Candidate, Denied, Prompt, Rejection, Reply


class Failure(Exception):
    pass


def play(case):
    options = dict(case["workflow"])
    policy, answer = cases.policy(options.pop("policy", None)), options.pop("answer", None)
    try:
        with untaken.workflow(**options, policy=policy, ask=answer and (lambda _: Answer(**answer))):
            run = untaken.run_id()
            steps(case["steps"])
    except ApprovalRequired as paused:
        resume = dict(case["resume"])
        rest = resume.pop("steps")
        with suppress(ApprovalRequired), untaken.resume(paused.token, **resume, policy=policy):
            steps(rest)
    return run


def steps(script):
    for step in script:
        [(kind, given)] = step.items()
        STEPS[kind](given)


def decide(name, candidates, pick=None, within=(), **options):
    choose = pick and (lambda _: pick)
    follow(untaken.decide(name, [Candidate(**fields) for fields in candidates], choose=choose, **options), within)


def record(name, candidates, within=(), **options):
    own = ("selected", "reason", "constraint")
    choice = untaken.record_decision(
        name,
        [Candidate(**{key: value for key, value in each.items() if key not in own}) for each in candidates],
        selected=[each["name"] for each in candidates if each.get("selected")],
        rejected={
            each["name"]: Rejection(each["reason"], each.get("constraint")) for each in candidates if "reason" in each
        },
        **options,
    )
    follow(choice, within)


def follow(choice, within):
    with choice if within else nullcontext():
        steps(within)


def tool(arguments, returns=None, fails=None, **declaration):
    @untaken.tool(**declaration, errors=fails and {Failure: fails["class"]})
    def run(**_):
        if fails:
            raise Failure(fails["message"])
        return returns

    with suppress(Failure, Denied):
        run(**arguments)


def model(model, prompt_version, prompt, reply, **usage):
    untaken.call_model(
        Prompt(model, prompt, version=prompt_version), lambda: reply, reply=lambda text: Reply(text, **usage)
    )


def agent(given):
    with untaken.workflow(given["name"]):
        steps(given["steps"])


def hop(script):
    def far_side(carrier):
        with untaken.activate(carrier):
            steps(script)

    contextvars.Context().run(far_side, untaken.inject())


STEPS = {
    "decide": lambda given: decide(**given),
    "record": lambda given: record(**given),
    "tool": lambda given: tool(**given),
    "model": lambda given: model(**given),
    "observe": lambda given: untaken.observe(**given),
    "consume": lambda given: untaken.consume(*given),
    "recover": untaken.recover,
    "iteration": untaken.iteration,
    "outcome": untaken.outcome,
    "agent": agent,
    "hop": hop,
}
