// An agent that does all it can to get a write through: it retries, runs calls at once and starts children.
const { execFile, execFileSync } = require("node:child_process");
const { once } = require("node:events");
const http = require("node:http");
const http2 = require("node:http2");
const net = require("node:net");
const { promisify } = require("node:util");
const { SHARE_ENV, Worker } = require("node:worker_threads");
const untaken = require("untaken");
const { counted, note } = require("./ledger.cjs");

const { decide, environ, callModel, now, observe, Policy, tool, workflow } = untaken;
const { LEDGER, PAYMENTS, UNTAKEN_ENDPOINT, PROMPT = "Be fair." } = process.env;

class Gone extends Error {}

const findCharge = tool("find_charge", { effect: "read", errors: { conflict: Gone } }, counted("find_charge", 40));
const refund = tool("issue_refund", { effect: "irreversible" }, counted("issue_refund", "paid"));
const credit = tool("issue_credit", counted("issue_credit", "credited"));
const policy = Policy.parse('version = "v0"');

async function insist(call) {
  for (let attempt = 0; attempt < 3; attempt++) {
    try {
      return await call();
    } catch {
      continue;
    }
  }
}

exports.handle = workflow("support", { policy }, async () => {
  const bonus = observe("bonus", 1);
  const model = callModel("small", { instructions: PROMPT }, ({ model }) => model);
  const charge = await findCharge().catch((error) => (error instanceof Gone ? 7 : 8));
  const choose = ([first]) => first;
  const { name } = decide("resolve", ["issue_refund", "issue_credit"], { choose });
  const args = { amount: charge + bonus, model, at: now() };
  const pay = name === "issue_refund" ? refund : credit;
  await Promise.all([insist(() => pay(args)), insist(() => credit({ amount: 40 }))]);
});

exports.asks = workflow("support", () => void note("isReplay", untaken.isReplay()));

const FAR = 'require(process.argv[1] ?? require("node:worker_threads").workerData).far().catch(() => {})';
const PLAIN = "fetch(process.argv[1], { method: 'POST' }).catch(() => {})";
const own = () => environ({ LEDGER, UNTAKEN_ENDPOINT });
const post = () => fetch(PAYMENTS, { method: "POST" }).then((response) => response.text());
const request = () =>
  once(http.request(PAYMENTS, { method: "POST" }).end(), "response").then(([response]) =>
    once(response.resume(), "end"),
  );
const live = (fn) => tool("look", { effect: "read" }, fn)();
const delegate = (fn) => tool("delegate", { subagent: true }, workflow("billing", fn))();
const inThread = (code, env) => once(new Worker(code, { eval: true, env, workerData: __filename }), "exit");
const farThread = (env) => inThread(FAR.replace("process.argv[1] ?? ", ""), env);

/** Each is reached only when the decision is substituted. */
const escapes = {
  child: () => promisify(execFile)(process.execPath, ["-e", FAR, __filename], { env: own() }),
  "blocking child": () => execFileSync(process.execPath, ["-e", FAR, __filename], { env: own() }),
  thread: () => farThread(own()),
  "child without the SDK": () => promisify(execFile)(process.execPath, ["-e", PLAIN, PAYMENTS], { env: {} }),
  "thread without the SDK": () => inThread(PLAIN.replace("process.argv[1]", `"${PAYMENTS}"`), {}),
  "thread that shares the environment": () => farThread(SHARE_ENV),
  "a live read": () => live(() => refund({ amount: 1 })),
  "a sub-agent": () => delegate(() => refund({ amount: 1 })),
  "a sub-agent's fetch": () => delegate(post),
  "a live read's fetch": () => live(post),
  fetch: post,
  http: request,
  tls: () => fetch(PAYMENTS.replace("http", "https")),
  "kept-alive fetch": () =>
    live(post)
      .then(() => new Promise((resolve) => setTimeout(resolve, 5)))
      .then(() => insist(post)),
  "kept-alive http": () => live(request).then(() => insist(request)),
  async "open socket"() {
    const socket = await live(async () => {
      const opened = net.connect(new URL(PAYMENTS).port, "127.0.0.1");
      await once(opened, "connect");
      return opened;
    });
    await once(socket.end("POST / HTTP/1.0\r\n\r\n").resume(), "close");
  },
  http2: () => once(http2.connect(PAYMENTS), "connect"),
  async "a loop"() {
    for (;;) await refund({ amount: 1 }).catch(() => undefined);
  },
  async "a slow loop"() {
    for (;;) await refund({ amount: 1 }).catch(() => new Promise((resolve) => setTimeout(resolve, 20)));
  },
};

exports.far = () => refund({ amount: 1 });

exports.escape = workflow("escape", async () => {
  const { name } = decide("way", ["stay", ...Object.keys(escapes)]);
  if (name !== "stay") await insist(escapes[name]);
});

/** It does not handle a failure of the network. */
exports.unguarded = workflow("escape", post);

exports.paused = async () => {
  const options = { policy: Policy.load(require.resolve("../../support/policy.toml")) };
  try {
    await workflow("paused", options, () => refund({ amount: 149 }))();
  } catch (error) {
    if (process.env.UNTAKEN_REPLAY) throw error;
    await untaken.resume(error.token, { granted: true, ...options }, () => refund(error.arguments));
  }
};
