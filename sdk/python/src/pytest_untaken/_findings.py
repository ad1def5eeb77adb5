"""Shares the gate's one report out among the tests."""

import json
import os
from collections import defaultdict
from dataclasses import dataclass, field

from pytest_untaken._gate import Gate, NoReport, Report

# In place of a case's name, for what the shared rules found about all the cases together.
SHARED = None
_LISTED = 10
_CHANGED = "Changed: it does not behave as recorded"
_STOPPED = "Undetermined: it could not be replayed to its end"


@dataclass
class Findings:
    """By the case's path within the folder."""

    problems: dict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: dict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    judged: set[str | None] = field(default_factory=set)
    otherwise: str = "untaken gate did not play this case"
    stderr: str = ""

    def failure(self, case: str | None) -> str:
        if case not in self.judged:
            return self.otherwise
        problems = self.problems.get(case)
        return "\n".join([*problems, self.stderr]).strip() if problems else ""


def findings(gate: Gate) -> Findings:
    try:
        report = gate.report()
    except NoReport as why:
        return Findings(otherwise=str(why).strip())
    found = Findings(judged={SHARED}, stderr=report["stderr"] and f"\nuntaken gate said:\n{report['stderr']}")
    keys: dict[str | None, str | None] = {None: SHARED}
    keys |= {case["name"]: os.path.relpath(case["name"], gate.folder) for case in report["cases"]}
    # Such a case leaves every rule undetermined, for the one reason that it gives itself.
    stopped = {case["name"] for case in report["cases"] if case["state"] == "undetermined"}

    for index, rule in enumerate(report["rules"]):
        if rule["warning"]:
            found.notes[keys[rule["case"]]].append(f"{rule['name']}: {rule['warning']}")
        if rule["verdict"] != "passed":
            for source, places in _places(report, index).items():
                if source not in stopped or _is_broken(rule, places):
                    found.problems[keys[source]] += _of_rule(rule, places, names_cases=source is None)
    for case in report["cases"]:
        found.judged.add(key := keys[case["name"]])
        # Shared rules from a folder above have no test of their own.
        if not (gate.root / gate.folder / "rules.toml").exists():
            found.problems[key] += found.problems[SHARED]
            found.notes[key] += found.notes[SHARED]
        found.problems[key] += _of_case(case, found.problems[key], gate)
    if report["exit"] != 0 and not any(found.problems.values()):
        return Findings(otherwise=f"untaken gate exited with {report['exit']}{found.stderr}")
    return found


def _places(report: Report, index: int) -> dict[str | None, list[Report]]:
    """Where a rule was broken or could not be told, by the case that answers for it. No one case answers for a rate."""
    rule = report["rules"][index]
    places = [it for it in report["violations"] + report["undetermined"] if it["rule_index"] == index]
    if rule["case"] or rule["rate"] or not places:
        return {rule["case"]: places}
    by_case = defaultdict(list)
    for place in places:
        by_case[place["source"]].append(place)
    return by_case


def _is_broken(rule: Report, places: list[Report]) -> bool:
    return rule["verdict"] == "failed" and (not places or "values" in places[0])


def _of_rule(rule: Report, places: list[Report], *, names_cases: bool) -> list[str]:
    lines = [f"{'Broken' if _is_broken(rule, places) else 'Undetermined'}: {rule['name']}"]
    if rule["requires"] != rule["name"]:
        lines.append(f"  requires: {rule['requires']}")
    # A misspelt name leaves a rule undetermined at no step, so this is its only reason.
    if rule["warning"]:
        lines.append(f"  {rule['warning']}")
    if rate := rule["rate"]:
        lines.append(f"  broken in {rate['broken']} of {rate['runs']} runs, against a limit of {rate['max']:g}")
    for place in places[:_LISTED]:
        values = (f"{name} = {json.dumps(it, ensure_ascii=False)}" for name, it in place.get("values", {}).items())
        where = f"{place['source']}, at" if names_cases else "at"
        lines.append(f"  {where} {place['step']}: {place.get('why') or ', '.join(values)}")
    if len(places) > _LISTED:
        lines.append(f"  and {len(places) - _LISTED} more")
    return lines


def _of_case(case: Report, of_rules: list[str], gate: Gate) -> list[str]:
    lines = []
    if case["state"] not in ("same", "played", "recorded"):
        lines.append(_CHANGED if case["state"] == "changed" else _STOPPED)
        lines += [f"  {line}" for line in (case["detail"] or "").splitlines()]
    if case["state"] == "changed" and case["wrote"] and not of_rules:
        lines.append(f"If that is meant, run: {gate.typed('--accept')}")
    elif any("--record" in line for line in of_rules + lines):
        lines.append(f"To call the live model, run: {gate.typed('--record')}")
    return lines
