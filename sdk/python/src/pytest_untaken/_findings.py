"""Splits the gate's single report into the failures and warnings of each test."""

import json
import os
from collections import defaultdict
from dataclasses import dataclass, field

from pytest_untaken._gate import Gate, NoReport, Report

# The key for what the shared rules found about all the cases together, and not about any one case.
SHARED = None
_MAX_LISTED_PLACES = 10
_CHANGED = "Changed: it does not behave as recorded"
_STOPPED = "Undetermined: it could not be replayed to its end"


@dataclass
class Findings:
    """Problems and warnings are keyed by the case's path within the folder of cases, or by `SHARED`."""

    problems: dict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    warnings: dict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    judged_cases: set[str | None] = field(default_factory=set)
    message_if_not_judged: str = "untaken gate did not play this case"
    stderr: str = ""

    def failure(self, case: str | None) -> str:
        """The message with which the case's test fails. It is empty if the test passes."""
        if case not in self.judged_cases:
            return self.message_if_not_judged
        problems = self.problems.get(case)
        if not problems:
            return ""
        return "\n".join([*problems, self.stderr]).strip()


def collect_findings(gate: Gate) -> Findings:
    try:
        report = gate.report()
    except NoReport as error:
        return Findings(message_if_not_judged=str(error).strip())

    stderr = f"\nuntaken gate said:\n{report['stderr']}" if report["stderr"] else ""
    findings = Findings(judged_cases={SHARED}, stderr=stderr)
    _add_rule_findings(findings, report, gate)
    _add_case_findings(findings, report, gate)
    if report["exit"] != 0 and not any(findings.problems.values()):
        # The gate failed for a reason that no test shows, so every test fails.
        return Findings(message_if_not_judged=f"untaken gate exited with {report['exit']}{findings.stderr}")
    return findings


def _add_rule_findings(findings: Findings, report: Report, gate: Gate) -> None:
    stopped_cases = {case["name"] for case in report["cases"] if case["state"] == "undetermined"}
    for index, rule in enumerate(report["rules"]):
        if rule["warning"]:
            findings.warnings[_key_of(rule["case"], gate)].append(f"{rule['name']}: {rule['warning']}")
        if rule["verdict"] == "passed":
            continue
        for case_name, places in _group_by_responsible_case(report, index).items():
            # A case that stopped leaves every rule undetermined. It reports that once, and not once for each rule.
            if case_name in stopped_cases and not _is_broken(rule, places):
                continue
            lines = _describe_rule(rule, places, show_case_names=case_name is None)
            findings.problems[_key_of(case_name, gate)] += lines


def _add_case_findings(findings: Findings, report: Report, gate: Gate) -> None:
    shared_rules_have_a_test = (gate.root / gate.folder / "rules.toml").exists()
    for case in report["cases"]:
        key = _key_of(case["name"], gate)
        findings.judged_cases.add(key)
        if not shared_rules_have_a_test:
            # Any shared rules come from a parent folder, so each case reports what they found.
            findings.problems[key] += findings.problems[SHARED]
            findings.warnings[key] += findings.warnings[SHARED]
        findings.problems[key] += _describe_case(case, findings.problems[key], gate)


def _key_of(case_name: str | None, gate: Gate) -> str | None:
    return SHARED if case_name is None else os.path.relpath(case_name, gate.folder)


def _group_by_responsible_case(report: Report, rule_index: int) -> dict[str | None, list[Report]]:
    """Groups the steps at which a rule was broken or undetermined by the case whose test must fail for them.

    A shared rule that limits a rate is about all the cases together, so its steps are grouped under `None`.
    """
    rule = report["rules"][rule_index]
    places = [place for place in report["violations"] + report["undetermined"] if place["rule_index"] == rule_index]
    if rule["case"] or rule["rate"] or not places:
        return {rule["case"]: places}
    by_case = defaultdict(list)
    for place in places:
        by_case[place["source"]].append(place)
    return by_case


def _is_broken(rule: Report, places: list[Report]) -> bool:
    """False if the rule is only undetermined at these places. Violations come first, and only they have `values`."""
    return rule["verdict"] == "failed" and (not places or "values" in places[0])


def _describe_rule(rule: Report, places: list[Report], *, show_case_names: bool) -> list[str]:
    heading = "Broken" if _is_broken(rule, places) else "Undetermined"
    lines = [f"{heading}: {rule['name']}"]
    if rule["requires"] != rule["name"]:
        lines.append(f"  requires: {rule['requires']}")
    # A rule with a misspelt name matches no step, so the warning is the only explanation that it has.
    if rule["warning"]:
        lines.append(f"  {rule['warning']}")
    rate = rule["rate"]
    if rate:
        lines.append(f"  broken in {rate['broken']} of {rate['runs']} runs, against a limit of {rate['max']:g}")
    for place in places[:_MAX_LISTED_PLACES]:
        actual_values = place.get("values", {})
        values = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in actual_values.items()]
        where = f"{place['source']}, at" if show_case_names else "at"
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
