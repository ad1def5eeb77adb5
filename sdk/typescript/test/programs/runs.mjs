// Records interleaved runs, and ends in the way that it is told to.
import { setTimeout as sleep } from "node:timers/promises";
import { decide, runId, tool, workflow } from "untaken";

const [name, count, ending] = process.argv.slice(2);

const pay = tool("pay", { effect: "irreversible", safe: ["n"] }, async ({ n }) => {
  await sleep(n % 7);
  if (ending === "exit-inside") process.exit(3);
  if (ending === "crash-inside") {
    setTimeout(() => JSON.parse("{"));
    await sleep(60_000);
  }
  if (ending === "reject") throw new Error("card declined");
  return runId();
});

const handle = workflow(name, { session: (n) => String(n) }, async (n) => {
  const id = runId();
  await sleep(n % 11);
  decide("how", ["pay", "wait"]);
  if ((await pay({ n })) !== id) throw new Error("contexts were mixed");
});

await Promise.all(Array.from({ length: Number(count) }, (_, n) => handle(n)));
// Long enough for a request to be under way.
if (ending === "end-later") await sleep(500);
const done = Date.now();
process.on("exit", () => console.log(Date.now() - done));
if (ending === "exit") process.exit(0);
