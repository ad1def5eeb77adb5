"""A policy and its two kinds of rule: constraints, which close candidates, and checks, which test calls.

`bind` pickles a policy, so these classes and their fields must keep their names.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

from untaken._candidate import Rejection
from untaken._errors import PolicyError
from untaken._policy.limit import OPERATORS, CannotTransform, Limit
from untaken._policy.table import Table
from untaken._verdict import Verdict, stricter_outcome
from untaken._vocabulary import ConstraintReason, Outcome

# `None` cannot mean "no violation", because a missing field violates a check with the value `None`.
_NO_VIOLATION = object()


@dataclass(frozen=True)
class Constraint:
    """A `[[constraint]]` of a policy file."""

    name: str
    limit: Limit
    reason: ConstraintReason
    decisions: re.Pattern[str]
    candidates: re.Pattern[str]

    @classmethod
    def from_table(cls, table: Table) -> "Constraint":
        table.reject_unknown_keys("name", "reason", "field", *OPERATORS, "decision", "candidate")
        reason = cast(ConstraintReason, table.get_one_of("reason", get_args(ConstraintReason)))
        return cls(
            name=table.get_text("name"),
            limit=Limit.from_table(table),
            reason=reason,
            decisions=table.get_name_pattern("decision", default="*"),
            candidates=table.get_name_pattern("candidate", default="*"),
        )


@dataclass(frozen=True)
class Check:
    """A `[[check]]` of a policy file."""

    name: str
    limit: Limit
    outcome: Outcome
    tools: re.Pattern[str]
    value: object
    """What a transform sets the field to."""

    @classmethod
    def from_table(cls, table: Table) -> "Check":
        table.reject_unknown_keys("name", "tool", "field", *OPERATORS, "outcome", "value")
        limit = Limit.from_table(table)
        outcome = cast(Outcome, table.get_one_of("outcome", ("deny", "approve", "transform")))
        has_value = "value" in table.entries
        if has_value and outcome != "transform":
            raise table.error("only a `transform` has a `value`", "value")
        if outcome == "transform" and not has_value and isinstance(limit.bound, list):
            raise table.error(f"a transform with `{limit.operator}` needs a `value` to set")
        return cls(
            name=table.get_text("name"),
            limit=limit,
            outcome=outcome,
            tools=table.get_name_pattern("tool"),
            value=table.entries.get("value", limit.bound),
        )


@dataclass(frozen=True)
class Policy:
    """Rules for an agent: constraints that close a decision's candidates, and checks that test a tool call.

    Make one with `Policy.load` or `Policy.parse`, and pass it to `workflow`. docs/policies.md describes the file.
    """

    version: str
    """The file's `version`, which is recorded with each decision and action that the policy applies to."""
    _constraints: tuple[Constraint, ...] = ()
    _checks: tuple[Check, ...] = ()

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Policy":
        """Reads a policy from a TOML file. Raises `PolicyError`, which names the line, if the file is invalid."""
        data = Path(path).read_bytes()
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise PolicyError(os.fspath(path), line, "the file must be saved as UTF-8") from None
        return Policy.parse(text, source=os.fspath(path))

    @staticmethod
    def parse(text: str, *, source: str = "policy") -> "Policy":
        """Reads a policy from TOML text. Raises `PolicyError` if it is invalid, with `source` as the text's name."""
        root = Table.parse(text, source)
        root.reject_unknown_keys("version", "constraint", "check")
        version = root.get_text("version")
        constraints = tuple(Constraint.from_table(table) for table in root.get_tables("constraint"))
        checks = tuple(Check.from_table(table) for table in root.get_tables("check"))
        _reject_duplicate_names(root)
        return Policy(version, constraints, checks)

    def check(self, tool: str, arguments: Mapping[str, Any]) -> Verdict:
        """Returns the verdict on a call, without running or recording anything.

        The verdict has `arguments` only if a transform changed them.
        """
        outcome: Outcome = "allow"
        fired_checks = []
        current_arguments = arguments
        for rule in self._checks:
            if not rule.tools.fullmatch(tool):
                continue
            actual = next(rule.limit.violations(current_arguments), _NO_VIOLATION)
            if actual is _NO_VIOLATION:
                continue

            rule_outcome = rule.outcome
            if rule_outcome == "transform":
                try:
                    current_arguments = rule.limit.replace_violations(current_arguments, rule.value)
                except CannotTransform:
                    rule_outcome = "deny"
            fired_checks.append({"name": rule.name, "outcome": rule_outcome, **rule.limit.describe_violation(actual)})
            outcome = stricter_outcome(outcome, rule_outcome)
            if outcome == "deny":
                break

        new_arguments = None if current_arguments is arguments else current_arguments
        return Verdict(outcome, version=self.version, arguments=new_arguments, checks=tuple(fired_checks))


def find_closing_constraint(policy: Policy, decision_name: str, candidate: Mapping[str, Any]) -> Rejection | None:
    """Returns the rejection by the first constraint that the candidate's fields violate, if there is one."""
    for rule in policy._constraints:
        if not rule.decisions.fullmatch(decision_name) or not rule.candidates.fullmatch(candidate["name"]):
            continue
        for actual in rule.limit.violations(candidate):
            # Unlike a check, a constraint does not fire on a missing field.
            if actual is not None:
                return Rejection(rule.reason, {"name": rule.name, **rule.limit.describe_violation(actual)})
    return None


def has_check_for_tool(policy: Policy, tool_name: str) -> bool:
    return any(rule.tools.fullmatch(tool_name) for rule in policy._checks)


def _reject_duplicate_names(root: Table) -> None:
    seen_names = set()
    for key in root.entries:
        if key == "version":
            continue
        for table in root.get_tables(key):
            name = table.get_text("name")
            if name in seen_names:
                raise table.error(f"another rule is already named `{name}`", "name")
            seen_names.add(name)
