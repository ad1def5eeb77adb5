// What keeps a reader from using a page, as axe finds it.
import axe from "axe-core";

export async function faults(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
  const grave = violations.filter((it) => ["serious", "critical"].includes(it.impact));
  const told = grave.map(({ id, nodes }) => `${id} in ${nodes.length}, such as ${nodes[0].target}: ${nodes[0].failureSummary}`);
  const excess = await page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth);
  return excess > 0 ? [...told, `it scrolls sideways by ${excess} px`] : told;
}
