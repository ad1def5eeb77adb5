// Prints how long a run's page takes to paint and to load. Use a release build.
import { launch } from "../support/chromium.mjs";
import { long } from "../support/runs.mjs";
import { serve } from "../support/untaken.mjs";

const LOADS = 9;

const median = (values) => Math.round(values.toSorted((a, b) => a - b)[values.length >> 1]);

/** In a context of its own, so that nothing is cached. */
async function load(browser, url) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.goto(url);
  const times = await page.evaluate(async () => {
    const paint = await new Promise((found) => {
      const observe = (entries) => entries.getEntriesByName("first-contentful-paint").forEach(found);
      new PerformanceObserver(observe).observe({ type: "paint", buffered: true });
    });
    const [{ responseStart, loadEventStart, decodedBodySize }] = performance.getEntriesByType("navigation");
    return { "first byte, ms": responseStart, "first paint, ms": paint.startTime, "load, ms": loadEventStart, "size, kB": decodedBodySize / 1000 };
  });
  await page.close();
  return times;
}

const server = await serve();
const [short, longest] = [long(100), long(10_000)];
await server.send(short, longest);
await server.api("maintain", {});
const pending = (await (await fetch(`${server.url}/metrics`)).text()).match(/^untaken_records_pending (\d+)/m)[1];
if (pending !== "0") throw new Error(`${pending} spans have not settled`);

const browser = await launch();
const table = {};
for (const [name, path] of [["/healthz", "/healthz"], ["100 spans", `/runs/${short.id}`], ["10,000 spans", `/runs/${longest.id}`]]) {
  const loads = [];
  while (loads.length < LOADS) loads.push(await load(browser, server.url + path));
  table[name] = Object.fromEntries(Object.keys(loads[0]).map((figure) => [figure, median(loads.map((it) => it[figure]))]));
}
await browser.close();
await server.stop();
console.log(`The median of ${LOADS} loads:`);
console.table(table);
