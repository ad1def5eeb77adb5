// An agent that crosses every kind of boundary, and notes each piece of its own code that runs.
const { execFileSync } = require("node:child_process");
const { decide, environ, callModel, now, observe, random, Stopped, tool, workflow } = require("untaken");
const { counted, note } = require("./ledger.cjs");

note("process", process.pid);

const own = (name, value) => () => {
  counted(name)();
  return value;
};
const check = () => note("check", { outcome: "approve" });
const lookUp = tool("look_up", { effect: "read" }, own("look_up", "found"));
const pay = tool("pay", { check }, own("pay", "done"));
const overflow = tool("overflow", () => {
  counted("overflow")();
  throw new RangeError("too many");
});

function thrownBy(fn) {
  try {
    return fn();
  } catch (error) {
    return (
      [RangeError, Stopped].find((type) => error instanceof type)?.name +
      (error instanceof Stopped ? "" : `: ${error.message}`)
    );
  }
}

exports.far = () => process.stdout.write(lookUp("far"));
const inChild = () =>
  execFileSync(process.execPath, ["-e", "require(process.argv[1]).far()", __filename], {
    env: environ(),
    encoding: "utf8",
  });

exports.all = workflow("job", { ask: own("ask", true) }, () =>
  note("output", [
    decide("route", ["a", "b"], { choose: own("choose", "b") }).name,
    callModel("m", {}, own("model", "said")),
    observe("kb", () => lookUp("inside")),
    lookUp("outside"),
    pay(),
    thrownBy(overflow),
    inChild(),
    now(),
    random(),
  ]),
);

/** After the first step is stopped, the others would have had their recorded values. */
exports.stubborn = workflow("job", () => {
  const amount = observe("amount", 1);
  const steps = [() => tool("pay", own("pay"))({ amount }), lookUp, () => decide("route", ["a"]).name, random];
  note("output", steps.map(thrownBy));
});

exports.simulated = workflow("job", async () => {
  const simulator = async ({ amount }) => `would pay ${amount}`;
  const amount = observe("amount", own("amount", 1), { simulator: () => 2 });
  note("output", await tool("pay", { simulator }, counted("pay", "paid"))({ amount }));
});

/** Its record is more than one value may be. */
exports.large = workflow("job", () => tool("echo", (text) => text)("x".repeat(2 << 20)).length);
