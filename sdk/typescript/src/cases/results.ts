/** Splits the one report of `untaken gate` into a result for each test. */

import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { formatGateCommand, runGate, type GateCase, type GateReport, type GateRule, type RuleFinding } from "./gate.js";

/** The file of the rules that all the cases share. It is also the name of the test for those rules. */
export const SHARED_RULES_FILE = "rules.toml";

const MAX_LISTED_FINDINGS = 10;
const PASSING_CASE_STATES = ["same", "played", "recorded"];
const CHANGED_HEADING = "Changed: it does not behave as recorded";
const UNDETERMINED_HEADING = "Undetermined: it could not be replayed to its end";

interface TestResult {
  /** The lines of the failure message. The test passes if there are none. */
  readonly problems: string[];
  readonly warnings: string[];
}

export class CaseResults {
  /** A test's name is its case's path within the folder. */
  readonly #resultsByTestName = new Map<string, TestResult>();
  /** The gate's standard error, formatted to go at the end of a message. */
  readonly #stderrSuffix: string;

  /** Runs the gate. `agentArguments` comes from `toAgentArguments`. */
  static async collect(folder: string, agentArguments: readonly string[]): Promise<CaseResults> {
    return new CaseResults(await runGate(folder, agentArguments), folder, agentArguments);
  }

  private constructor(
    report: GateReport,
    private readonly folder: string,
    private readonly agentArguments: readonly string[],
  ) {
    this.#stderrSuffix = report.stderr === "" ? "" : `\nuntaken gate said:\n${report.stderr}`;
    this.#addRuleResults(report);
    this.#addCaseResults(report);

    const hasFailingTest = [...this.#resultsByTestName.values()].some((result) => result.problems.length > 0);
    if (report.exit !== 0 && !hasFailingTest) {
      throw new Error(`untaken gate exited with ${report.exit}${this.#stderrSuffix}`);
    }
  }

  /** Prints a test's warnings, and throws if the test has failed. */
  assertPassed(testName: string): void {
    const result = this.#resultsByTestName.get(testName);
    const problems = result?.problems ?? ["untaken gate did not play it"];
    for (const warning of result?.warnings ?? []) console.warn(warning);
    if (problems.length > 0) throw new Error([...problems, this.#stderrSuffix].join("\n").trim());
  }

  /** The result of a case's test, or of the shared rules' test if `casePath` is null. It is created on first use. */
  #resultFor(casePath: string | null): TestResult {
    const testName = casePath === null ? SHARED_RULES_FILE : relative(this.folder, casePath) || ".";
    const result = this.#resultsByTestName.get(testName) ?? { problems: [], warnings: [] };
    this.#resultsByTestName.set(testName, result);
    return result;
  }

  #addRuleResults(report: GateReport): void {
    const allFindings = [...report.violations, ...report.undetermined];
    const unfinishedCases = report.cases.filter((gateCase) => gateCase.state === "undetermined");
    const unfinishedPaths = new Set<string | null>(unfinishedCases.map((gateCase) => gateCase.name));

    for (const [ruleIndex, rule] of report.rules.entries()) {
      if (rule.warning) this.#resultFor(rule.case).warnings.push(`${rule.name}: ${rule.warning}`);
      if (rule.verdict === "passed") continue;

      const ruleFindings = allFindings.filter((finding) => finding.rule_index === ruleIndex);
      for (const [casePath, findings] of groupByResponsibleCase(rule, ruleFindings)) {
        // An unfinished case leaves every rule undetermined. That is reported once for the case, not for each rule.
        if (unfinishedPaths.has(casePath) && !isBroken(rule, findings)) continue;
        this.#resultFor(casePath).problems.push(...describeRule(rule, findings, { showCaseNames: !casePath }));
      }
    }
  }

  #addCaseResults(report: GateReport): void {
    const sharedResult = this.#resultFor(null);
    // Shared rules that come from a parent folder have no test of their own, so every case reports them.
    const sharedRulesHaveTest = existsSync(join(this.folder, SHARED_RULES_FILE));

    for (const gateCase of report.cases) {
      const { problems, warnings } = this.#resultFor(gateCase.name);
      if (!sharedRulesHaveTest) {
        problems.push(...sharedResult.problems);
        warnings.push(...sharedResult.warnings);
      }
      problems.push(...this.#describeCase(gateCase, problems));
    }
  }

  /** Says how a case differed from its recording, and which command would fix that. */
  #describeCase({ state, detail, wrote }: GateCase, ruleProblems: readonly string[]): string[] {
    const lines = [];
    if (!PASSING_CASE_STATES.includes(state)) {
      lines.push(state === "changed" ? CHANGED_HEADING : UNDETERMINED_HEADING);
      for (const line of detail?.split("\n") ?? []) lines.push(`  ${line}`);
    }

    if (state === "changed" && wrote && ruleProblems.length === 0) {
      lines.push(`If that is meant, run: ${formatGateCommand([this.folder, "--accept"])}`);
    } else if ([...ruleProblems, ...lines].some((line) => line.includes("--record"))) {
      const command = formatGateCommand([this.folder, "--record", ...this.agentArguments]);
      lines.push(`To call the live model, run: ${command}`);
    }
    return lines;
  }
}

/** Groups a rule's findings by the case whose test should fail. No single case is responsible for a shared rate. */
function groupByResponsibleCase(rule: GateRule, findings: RuleFinding[]): Map<string | null, RuleFinding[]> {
  if (rule.case || rule.rate || findings.length === 0) return new Map([[rule.case, findings]]);

  const groups = new Map<string | null, RuleFinding[]>();
  for (const finding of findings) {
    const group = groups.get(finding.source) ?? [];
    group.push(finding);
    groups.set(finding.source, group);
  }
  return groups;
}

/** Violations come first among the findings, so only the first needs to be looked at. */
function isBroken(rule: GateRule, findings: RuleFinding[]): boolean {
  return rule.verdict === "failed" && findings[0]?.why === undefined;
}

function describeRule(
  rule: GateRule,
  findings: RuleFinding[],
  { showCaseNames }: { showCaseNames: boolean },
): string[] {
  const { name, requires, rate, warning } = rule;
  const lines = [`${isBroken(rule, findings) ? "Broken" : "Undetermined"}: ${name}`];
  if (requires !== name) lines.push(`  requires: ${requires}`);
  // A rule with a misspelt name is undetermined but has no findings, so the warning is its only explanation.
  if (warning) lines.push(`  ${warning}`);
  if (rate) lines.push(`  broken in ${rate.broken} of ${rate.runs} runs, against a limit of ${rate.max}`);

  for (const { source, step, values = {}, why } of findings.slice(0, MAX_LISTED_FINDINGS)) {
    const location = showCaseNames && source ? `${source}, at ${step}` : `at ${step}`;
    const valueTexts = Object.entries(values).map(([field, value]) => `${field} = ${JSON.stringify(value)}`);
    lines.push(`  ${location}: ${why ?? valueTexts.join(", ")}`);
  }
  if (findings.length > MAX_LISTED_FINDINGS) lines.push(`  and ${findings.length - MAX_LISTED_FINDINGS} more`);
  return lines;
}
