"""Plays a shared case through the public interface."""

import contextvars
import json
import sys
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import cases
import untaken
from untaken import Answer, ApprovalRequired, Candidate, Denied, Prompt, Rejection, Reply, Verdict


class Failure(Exception):
    pass


@dataclass
class CasePlayer:
    """Has a method for each kind of step, and notes what the app saw."""

    run: str | None = None
    ran: list = field(default_factory=list)
    asked: list = field(default_factory=list)
    results: list = field(default_factory=list)

    def play(self, case):
        options = dict(case["workflow"])
        policy = cases.policy(options.pop("policy", None))
        answer = options.pop("answer", None)

        def ask(request):
            self.asked.append(request.arguments)
            return Answer(**answer)

        try:
            with untaken.workflow(**options, policy=policy, ask=answer and ask):
                self.run = untaken.run_id()
                self.steps(case["steps"])
        except ApprovalRequired as paused:
            if "resume" not in case:
                raise
            resume = dict(case["resume"])
            rest = resume.pop("steps")
            with suppress(ApprovalRequired), untaken.resume(paused.token, **resume, policy=policy):
                self.steps(rest)
        return self

    def steps(self, script):
        for step in script:
            [(kind, given)] = step.items()
            method = getattr(self, kind)
            method(**given) if isinstance(given, dict) else method(given)

    def decide(self, name, candidates, pick=None, within=(), **options):
        choose = pick and (lambda _: pick)
        choice = untaken.decide(name, [Candidate(**fields) for fields in candidates], choose=choose, **options)
        self.results.append({"value": list(choice.names)})
        self._follow(choice, within)

    def record(self, name, candidates, within=(), **options):
        own = ("selected", "reason", "constraint")
        choice = untaken.record_decision(
            name,
            [Candidate(**{key: value for key, value in each.items() if key not in own}) for each in candidates],
            selected=[each["name"] for each in candidates if each.get("selected")],
            rejected={it["name"]: Rejection(it["reason"], it.get("constraint")) for it in candidates if "reason" in it},
            **options,
        )
        self._follow(choice, within)

    def _follow(self, choice, within):
        with choice if within else nullcontext():
            self.steps(within)

    def tool(self, arguments, returns=None, fails=None, policy=None, check=None, recheck=None, **declaration):
        def own_check(_, shown):
            return Verdict(**(check if shown == arguments else recheck or {"outcome": "allow"}))

        if "simulator" in declaration:
            simulated = declaration["simulator"]
            declaration["simulator"] = lambda **_: simulated
        errors = fails and {Failure: fails["class"]}

        @untaken.tool(**declaration, policy=cases.policy(policy), check=check and own_check, errors=errors)
        def run(**given):
            self.ran.append([declaration["name"], given])
            if fails:
                raise Failure(fails["message"])
            return returns

        try:
            self.results.append({"value": run(**arguments)})
        except Denied:
            self.results.append({"denied": True})
        except ApprovalRequired:
            raise
        except Exception as error:
            # A recorded error comes back as whatever type the engine names.
            if not (isinstance(error, Failure) or untaken.is_replay()):
                raise
            self.results.append({"error": str(error)})

    def model(self, model, prompt_version, prompt, reply, **usage):
        def complete(given):
            self.ran.append(["model", given.model])
            return reply

        request = Prompt(model, prompt, version=prompt_version)
        self.results.append({"value": untaken.call_model(request, complete, reply=lambda text: Reply(text, **usage))})

    def observe(self, source, value, **options):
        self.results.append({"value": untaken.observe(source, lambda: value, **options)})

    def retrieve(self, source, documents=(), fails=None, simulator=None, **options):
        def search():
            self.ran.append(["search", source])
            if fails:
                raise Failure(fails["message"])
            return documents

        try:
            kept = untaken.retrieve(source, search, simulator=simulator and (lambda: simulator), **options)
        except Exception as error:
            if not (isinstance(error, Failure) or untaken.is_replay()):
                raise
            self.results.append({"error": str(error)})
        else:
            self.results.append({"value": json.loads(json.dumps(kept))})

    def draw(self, kind):
        self.results.append({"value": untaken.now().timestamp() if kind == "now" else untaken.random()})

    def agent(self, name, steps):
        with untaken.workflow(name):
            self.steps(steps)

    def hop(self, script):
        def far_side(carrier):
            with untaken.activate(carrier):
                self.steps(script)

        contextvars.Context().run(far_side, untaken.inject())

    def consume(self, sources):
        untaken.consume(*sources)

    recover = staticmethod(untaken.recover)
    iteration = staticmethod(untaken.iteration)
    outcome = staticmethod(untaken.outcome)


def rollout(_input):
    """A runner's entry point. It plays the case on its standard input, and leaves what it saw in `seen.json`."""
    player = CasePlayer()
    try:
        player.play(json.load(sys.stdin))
    finally:
        Path("seen.json").write_text(json.dumps(asdict(player)))
