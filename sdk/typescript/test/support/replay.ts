import { vi, type TestContext } from "vitest";
import { setOracle, type Question, type Reply } from "../../dist/boundary.js";
import { courier } from "../../dist/lifecycle.js";

/** Answers the SDK's questions for the length of a test, and gives the list of those asked. */
export function answering({ onTestFinished }: TestContext, answer: (question: Question) => Reply | undefined) {
  const asked: string[] = [];
  setOracle((question) => {
    asked.push(`${question.kind} ${question.site}`);
    return answer(question) ?? { do: "live" };
  });
  onTestFinished(() => setOracle(undefined));
  return asked;
}

/** Runs `agent` live, and then has each model call answered from the `untaken.output` that was sent for it. */
export async function recordModel(test: TestContext, agent: () => Promise<unknown>): Promise<void> {
  const push = vi.spyOn(courier(), "push");
  await agent();
  const items = push.mock.calls
    .map(([item]) => item)
    .filter(({ span }) => span?.attributes["untaken.kind"] === "model");
  const outputs = new Map(
    items.map(({ span, log }) => [span!.attributes["untaken.site"], log!.attributes["untaken.output"]]),
  );
  push.mockRestore();
  answering(test, ({ kind, site }) =>
    kind === "model" ? { do: "use", value: JSON.parse(outputs.get(site) as string) } : undefined,
  );
}
