// Keys, the selected step and the live tail. Every page can be read without this.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const panel = document.getElementById("panel");
const path = document.querySelector(".path");

/** The part of another page that stands in for one of this. */
async function fetchPart(url, options) {
  const response = await fetch(url, options);
  const part = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-part]");
  if (!part) throw new Error(response.status === 401 ? "You are signed out. Load the page again." : response.statusText);
  return part;
}

const apology = (error) => (error instanceof TypeError ? "The server does not answer." : error.message);
const selected = () => document.querySelector(".step.selected");

const reveal = () => selected()?.querySelector(".taken").scrollIntoView({ block: "nearest" });

async function select(step) {
  for (const lit of all(".step.selected, .lit")) lit.classList.remove("selected", "lit");
  panel.hidden = !step;
  history.replaceState(null, "", step ? `#${step.id}` : location.pathname + location.search);
  if (!step) return;
  const span = step.id.slice("step-".length);
  const rows = [step.dataset.row, ...step.dataset.sources.split(" ")].filter(Boolean);
  step.classList.add("selected");
  for (const related of all([...rows.map((row) => `[data-from="${row}"]`), `[data-step="${span}"]`].join())) related.classList.add("lit");
  step.querySelector(".head").focus({ preventScroll: true });
  reveal();

  const embedded = document.getElementById(`of-${span}`)?.content.cloneNode(true);
  const content = embedded ? [embedded] : await fetchPart(path.dataset.steps + span).then((part) => [...part.childNodes], (error) => [apology(error)]);
  if (selected() !== step) return;
  panel.replaceChildren(...content);
  panel.scrollTop = panel.parentElement.scrollTop = 0;
}

function selectById(id) {
  const step = id.startsWith("step-") && document.getElementById(id);
  if (step) select(step);
  return Boolean(step);
}

function close() {
  const head = selected()?.querySelector(".head");
  if (head) select(null).then(() => head.focus());
}

function move(by) {
  const stops = all("[data-stop]");
  const here = selected()?.querySelector(".head") ?? document.activeElement;
  const next = stops[Math.min(Math.max(stops.indexOf(here) + by, 0), stops.length - 1)];
  const step = next?.closest(".step");
  if (step) select(step);
  else next?.focus();
}

document.addEventListener("keydown", (event) => {
  const field = event.target.closest("input, textarea, select");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && field?.matches("[data-submit]")) return field.form.requestSubmit();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") return field ? field.blur() : close();
  const action = { j: () => move(1), k: () => move(-1), "/": () => document.getElementById("search")?.focus() }[event.key];
  if (action && !field) {
    event.preventDefault();
    action();
  }
});

document.addEventListener("click", (event) => {
  const near = (selector) => event.target.closest(selector);
  if (!panel || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (near("[data-close]")) close();
  else if (near("a[href^='#']")) {
    if (selectById(near("a").hash.slice(1))) event.preventDefault();
  } else if (near("[data-step]")) selectById(`step-${near("[data-step]").dataset.step}`);
  else if (near(".taken") && getSelection().isCollapsed) select(near(".step"));
});

// `maxlength` counts characters, and the limit is on bytes.
document.addEventListener("input", ({ target }) => {
  if (target.maxLength > 0) target.setCustomValidity(new Blob([target.value]).size > target.maxLength ? `A note has up to ${target.maxLength} bytes.` : "");
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-in-place]")) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form));
  form.replaceWith(await fetchPart(form.action, { method: "POST", body }).catch(apology));
});

async function tail() {
  const [shown, status] = [document.querySelector("[data-live]"), document.getElementById("tail")];
  try {
    const fresh = document.hidden ? shown : await fetchPart(location.href);
    if (fresh.dataset.live !== shown.dataset.live) return location.reload();
    if (fresh.innerHTML !== shown.innerHTML) {
      const focused = shown.contains(document.activeElement) && document.activeElement.href;
      shown.replaceWith(fresh);
      all("[data-stop]").find((stop) => stop.href === focused)?.focus({ preventScroll: true });
    }
    status?.replaceChildren();
  } catch (error) {
    status?.replaceChildren(apology(error));
  }
  setTimeout(tail, 2000);
}

if (document.querySelector("[data-live]")) setTimeout(tail, 2000);
if (panel) {
  selectById(location.hash.slice(1));
  // The browser scrolls to the address too, and to a place that the panel may cover.
  addEventListener("load", () => requestAnimationFrame(reveal));
  addEventListener("hashchange", () => selectById(location.hash.slice(1)));
}
