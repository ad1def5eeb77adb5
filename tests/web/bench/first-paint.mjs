// Prints how long a run's pages take to paint and to load. Use a release build.
import { longChat } from "../support/chat.mjs";
import { launch } from "../support/chromium.mjs";
import { long } from "../support/runs.mjs";
import { serve } from "../support/untaken.mjs";

const LOADS = 9;
/** The conversation of a 100-span run should paint within this many times its summary. */
const TARGET_RATIO = 1.5;

const median = (values) => Math.round(values.toSorted((a, b) => a - b)[values.length >> 1]);

/** In a context of its own, so that nothing is cached. `shows` proves that it is the page that was meant. */
async function load(browser, cookies, { path, shows }) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, storageState: { cookies, origins: [] } });
  await page.goto(server.url + path);
  const times = await page.evaluate(async () => {
    const paint = await new Promise((found) => {
      const observe = (entries) => entries.getEntriesByName("first-contentful-paint").forEach(found);
      new PerformanceObserver(observe).observe({ type: "paint", buffered: true });
    });
    const [{ responseStart, loadEventStart, decodedBodySize }] = performance.getEntriesByType("navigation");
    return { "first byte, ms": responseStart, "first paint, ms": paint.startTime, "load, ms": loadEventStart, "size, kB": decodedBodySize / 1000 };
  });
  if ((await page.locator(shows).count()) === 0) throw new Error(`${path} lacks ${shows}`);
  await page.close();
  return times;
}

async function signIn(browser) {
  const page = await browser.newPage();
  await page.goto(server.link);
  const cookies = await page.context().cookies();
  await page.close();
  return cookies;
}

const server = await serve();
const [short, longest] = [long(100), long(10_000)];
const [shortChat, longestChat] = [longChat(100), longChat(10_000, { window: 2 })];
await server.send(short, longest, shortChat, longestChat);
await server.api("maintain", {});
const pending = (await (await fetch(`${server.url}/metrics`)).text()).match(/^untaken_records_pending (\d+)/m)[1];
if (pending !== "0") throw new Error(`${pending} spans have not settled`);

const summary = (run) => ({ path: `/runs/${run.id}/summary`, shows: ".answers" });
const conversation = (run) => ({ path: `/runs/${run.id}`, shows: "#conversation" });
const PAGES = {
  "/healthz": { path: "/healthz", shows: "body" },
  "100 spans of decisions, summary": summary(short),
  "10,000 spans of decisions, summary": summary(longest),
  "100 spans of chat, summary": summary(shortChat),
  "100 spans of chat, conversation": conversation(shortChat),
  "10,000 spans of chat, conversation": conversation(longestChat),
};

const browser = await launch();
const cookies = await signIn(browser);
// The pages take turns, so that a busy moment of the machine slows all of them alike.
const loads = Object.fromEntries(Object.keys(PAGES).map((name) => [name, []]));
for (let round = 0; round < LOADS; round++) {
  for (const [name, page] of Object.entries(PAGES)) loads[name].push(await load(browser, cookies, page));
}
await browser.close();
await server.stop();

const medians = (times) => Object.fromEntries(Object.keys(times[0]).map((figure) => [figure, median(times.map((time) => time[figure]))]));
const table = Object.fromEntries(Object.entries(loads).map(([name, times]) => [name, medians(times)]));
console.log(`The median of ${LOADS} loads:`);
console.table(table);
const paintOf = (view) => table[`100 spans of chat, ${view}`]["first paint, ms"];
const ratio = paintOf("conversation") / paintOf("summary");
console.log(`The conversation of 100 spans paints in ${ratio.toFixed(2)} times its summary's time. The target is ${TARGET_RATIO}.`);
