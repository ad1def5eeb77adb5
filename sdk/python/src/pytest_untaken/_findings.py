"""Splits the gate's single report into the failures and warnings of each test."""

import json
import os
from collections import defaultdict
from dataclasses import dataclass, field

from pytest_untaken._gate import Gate, NoReport, Report

# In place of a case's name, for what the shared rules found about all the cases together.
SHARED = None
_MAX_LISTED_PLACES = 10
_CHANGED = "Changed: it does not behave as recorded"
_STOPPED = "Undetermined: it could not be replayed to its end"


@dataclass
class Findings:
    """Problems and notes are keyed by the case's path within the folder of cases, or by `SHARED`."""

    problems: dict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: dict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    judged_cases: set[str | None] = field(default_factory=set)
    message_if_not_judged: str = "untaken gate did not play this case"
    stderr: str = ""

    def failure(self, case: str | None) -> str:
        if case not in self.judged_cases:
            return self.message_if_not_judged
        problems = self.problems.get(case)
        return "\n".join([*problems, self.stderr]).strip() if problems else ""


def collect_findings(gate: Gate) -> Findings:
    try:
        report = gate.report()
    except NoReport as error:
        return Findings(message_if_not_judged=str(error).strip())
    stderr = f"\nuntaken gate said:\n{report['stderr']}" if report["stderr"] else ""
    findings = Findings(judged_cases={SHARED}, stderr=stderr)
    case_keys: dict[str | None, str | None] = {None: SHARED}
    case_keys |= {case["name"]: os.path.relpath(case["name"], gate.folder) for case in report["cases"]}
    # A case that stopped leaves every rule undetermined. It reports that once itself, and not once for each rule.
    stopped = {case["name"] for case in report["cases"] if case["state"] == "undetermined"}

    for index, rule in enumerate(report["rules"]):
        if rule["warning"]:
            findings.notes[case_keys[rule["case"]]].append(f"{rule['name']}: {rule['warning']}")
        if rule["verdict"] != "passed":
            for source, places in _places_by_case(report, index).items():
                if source not in stopped or _is_broken(rule, places):
                    findings.problems[case_keys[source]] += _describe_rule(rule, places, names_cases=source is None)
    for case in report["cases"]:
        key = case_keys[case["name"]]
        findings.judged_cases.add(key)
        # Shared rules from a folder above have no test of their own.
        if not (gate.root / gate.folder / "rules.toml").exists():
            findings.problems[key] += findings.problems[SHARED]
            findings.notes[key] += findings.notes[SHARED]
        findings.problems[key] += _describe_case(case, findings.problems[key], gate)
    if report["exit"] != 0 and not any(findings.problems.values()):
        return Findings(message_if_not_judged=f"untaken gate exited with {report['exit']}{findings.stderr}")
    return findings


def _places_by_case(report: Report, index: int) -> dict[str | None, list[Report]]:
    """The steps at which a rule was broken or undetermined, by the case that fails for them. A rate fails no case."""
    rule = report["rules"][index]
    places = [place for place in report["violations"] + report["undetermined"] if place["rule_index"] == index]
    if rule["case"] or rule["rate"] or not places:
        return {rule["case"]: places}
    by_case = defaultdict(list)
    for place in places:
        by_case[place["source"]].append(place)
    return by_case


def _is_broken(rule: Report, places: list[Report]) -> bool:
    return rule["verdict"] == "failed" and (not places or "values" in places[0])


def _describe_rule(rule: Report, places: list[Report], *, names_cases: bool) -> list[str]:
    lines = [f"{'Broken' if _is_broken(rule, places) else 'Undetermined'}: {rule['name']}"]
    if rule["requires"] != rule["name"]:
        lines.append(f"  requires: {rule['requires']}")
    # A misspelt name leaves a rule undetermined at no step, so this is its only reason.
    if rule["warning"]:
        lines.append(f"  {rule['warning']}")
    rate = rule["rate"]
    if rate:
        lines.append(f"  broken in {rate['broken']} of {rate['runs']} runs, against a limit of {rate['max']:g}")
    for place in places[:_MAX_LISTED_PLACES]:
        actual_values = place.get("values", {})
        values = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in actual_values.items()]
        where = f"{place['source']}, at" if names_cases else "at"
        lines.append(f"  {where} {place['step']}: {place.get('why') or ', '.join(values)}")
    if len(places) > _MAX_LISTED_PLACES:
        lines.append(f"  and {len(places) - _MAX_LISTED_PLACES} more")
    return lines


def _describe_case(case: Report, rule_problems: list[str], gate: Gate) -> list[str]:
    lines = []
    if case["state"] not in ("same", "played", "recorded"):
        lines.append(_CHANGED if case["state"] == "changed" else _STOPPED)
        lines += [f"  {line}" for line in (case["detail"] or "").splitlines()]
    if case["state"] == "changed" and case["wrote"] and not rule_problems:
        lines.append(f"If that is meant, run: {gate.command_line('--accept')}")
    elif any("--record" in line for line in rule_problems + lines):
        lines.append(f"To call the live model, run: {gate.command_line('--record')}")
    return lines
