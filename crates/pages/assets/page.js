// Adds keyboard shortcuts, the selection of steps and the live tail to the pages.
// Every page can be read without this script.
"use strict";

const POLL_INTERVAL_MS = 2000;
const POLL_TIMEOUT_MS = 20000;
const STEP_ID_PREFIX = "step-";

// These two elements exist only in the summary of a run.
const route = document.querySelector(".route .path");
const stepPanel = route && document.getElementById("panel");

function queryAll(selector) {
  return [...document.querySelectorAll(selector)];
}

// Fetching a part of another page

/** Fetches a page, and returns the element that it marks with `data-part` for use in other pages. */
async function fetchPart(url, options) {
  const response = await fetch(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const part = page.querySelector("[data-part]");
  if (part) {
    return part;
  }
  if (response.status === 401) {
    throw new Error("You are signed out. Load the page again.");
  }
  throw new Error(response.statusText);
}

function describeFetchError(error) {
  // `fetch` throws a `TypeError` if it gets no response at all.
  const hasNoResponse = error instanceof TypeError || error.name === "TimeoutError";
  return hasNoResponse ? "The server does not answer." : error.message;
}

// Selecting a step of a run

function selectedStep() {
  return document.querySelector(".step.selected");
}

function scrollToSelectedStep() {
  selectedStep()?.querySelector(".taken").scrollIntoView({ block: "nearest" });
}

function clearHighlights() {
  for (const element of queryAll(".step.selected, .lit")) {
    element.classList.remove("selected", "lit");
  }
}

/** Highlights a step, the arrows into it and out of it, and its bars in the timeline. */
function highlightStep(step, spanId) {
  step.classList.add("selected");

  const rows = [step.dataset.row, ...step.dataset.sources.split(" ")].filter(Boolean);
  const selectors = rows.map((row) => `[data-from="${row}"]`);
  selectors.push(`[data-step="${spanId}"]`);
  for (const element of queryAll(selectors.join())) {
    element.classList.add("lit");
  }
}

/** Returns the nodes to show in the panel, which are an error message if the fetch fails. */
async function fetchStepDetails(spanId) {
  try {
    const part = await fetchPart(route.dataset.steps + spanId);
    return [...part.childNodes];
  } catch (error) {
    return [describeFetchError(error)];
  }
}

async function selectStep(step) {
  const spanId = step.id.slice(STEP_ID_PREFIX.length);
  clearHighlights();
  stepPanel.hidden = false;
  history.replaceState(null, "", `#${step.id}`);
  highlightStep(step, spanId);
  step.querySelector(".head").focus({ preventScroll: true });
  scrollToSelectedStep();

  // Small runs and saved files have a template with the details of each step.
  const template = document.getElementById(`of-${spanId}`);
  const details = template ? [template.content.cloneNode(true)] : await fetchStepDetails(spanId);
  // Another step may have been selected during the fetch.
  if (selectedStep() !== step) {
    return;
  }
  stepPanel.replaceChildren(...details);
  stepPanel.parentElement.scrollTop = 0;
  stepPanel.scrollTop = 0;
}

/** Selects the step that has this element id. Returns false if there is no such step. */
function selectStepById(id) {
  if (!id.startsWith(STEP_ID_PREFIX)) {
    return false;
  }
  const step = document.getElementById(id);
  if (!step) {
    return false;
  }
  selectStep(step);
  return true;
}

function selectStepFromUrl() {
  selectStepById(location.hash.slice(1));
}

function closeStepPanel() {
  const stepTitle = selectedStep()?.querySelector(".head");
  if (!stepPanel || !stepTitle) {
    return;
  }
  clearHighlights();
  stepPanel.hidden = true;
  history.replaceState(null, "", location.pathname + location.search);
  stepTitle.focus();
}

function handleClick(event) {
  // With a modifier key, a click keeps its usual meaning, such as opening a new tab.
  if (!stepPanel || event.ctrlKey || event.metaKey || event.shiftKey) {
    return;
  }
  const clicked = event.target;

  if (clicked.closest("[data-close]")) {
    closeStepPanel();
    return;
  }
  if (clicked.closest("a[href^='#']")) {
    const isLinkToStep = selectStepById(clicked.closest("a").hash.slice(1));
    if (isLinkToStep) {
      event.preventDefault();
    }
    return;
  }
  const timelineBar = clicked.closest("[data-step]");
  if (timelineBar) {
    selectStepById(STEP_ID_PREFIX + timelineBar.dataset.step);
    return;
  }
  // A click that ends a selection of text does not select the step.
  if (clicked.closest(".taken") && getSelection().isCollapsed) {
    selectStep(clicked.closest(".step"));
  }
}

// Keyboard shortcuts

/** Moves to the next (1) or the previous (-1) of the elements that are marked with `data-stop`. */
function moveToStop(direction) {
  const stops = queryAll("[data-stop]");
  const current = selectedStep()?.querySelector(".head") ?? document.activeElement;
  const wantedIndex = stops.indexOf(current) + direction;
  const next = stops[Math.min(Math.max(wantedIndex, 0), stops.length - 1)];
  if (!next) {
    return;
  }
  const step = next.closest(".step");
  if (step) {
    selectStep(step);
  } else {
    next.focus();
  }
}

const SHORTCUTS = {
  j: () => moveToStop(1),
  k: () => moveToStop(-1),
  "/": () => document.getElementById("search")?.focus(),
};

function handleKeyDown(event) {
  const field = event.target.closest("input, textarea, select");
  const hasControlKey = event.ctrlKey || event.metaKey;

  if (event.key === "Enter" && hasControlKey && field?.matches("[data-submit]")) {
    field.form.requestSubmit();
    return;
  }
  if (hasControlKey || event.altKey) {
    return;
  }
  if (event.key === "Escape") {
    if (field) {
      field.blur();
    } else {
      closeStepPanel();
    }
    return;
  }
  const shortcut = SHORTCUTS[event.key];
  if (shortcut && !field) {
    event.preventDefault();
    shortcut();
  }
}

// Forms

/** The browser checks `maxlength` in characters, but the server's limit on a note is in bytes. */
function checkLengthInBytes(event) {
  const field = event.target;
  if (field.maxLength > 0) {
    const isTooLong = new Blob([field.value]).size > field.maxLength;
    field.setCustomValidity(isTooLong ? `A note has up to ${field.maxLength} bytes.` : "");
  }
}

/** Replaces a form that is marked with `data-in-place` with its response, and stays on the page. */
async function submitInPlace(event) {
  const form = event.target;
  if (!form.matches("[data-in-place]")) {
    return;
  }
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form));
  const result = await fetchPart(form.action, { method: "POST", body }).catch(describeFetchError);
  form.replaceWith(result);
}

// The live tail

/** Replaces the part that is shown, and keeps the focus on the same link if it is still there. */
function replaceLivePart(shown, fresh) {
  const focusedUrl = shown.contains(document.activeElement) && document.activeElement.href;
  shown.replaceWith(fresh);
  const sameLink = queryAll("[data-stop]").find((stop) => stop.href === focusedUrl);
  sameLink?.focus({ preventScroll: true });
  document.dispatchEvent(new Event("livepartchange"));
}

/** Says why the page is not following the server, or with no reason that it is again. */
function showOffline(reason = "") {
  document.body.classList.toggle("offline", reason !== "");
  const statusLine = document.getElementById("tail");
  const message = reason && `${reason} This page is not up to date, and keeps trying.`;
  if (statusLine.textContent !== message) {
    statusLine.textContent = message;
  }
}

/**
 * Fetches the page again and again, and updates the part that is marked with `data-live`.
 * `shownHtml` is that part as the server sent it, since scripts may have added to it.
 */
async function pollLivePart(shownHtml) {
  const shown = document.querySelector("[data-live]");
  try {
    if (!document.hidden) {
      const fresh = await fetchPart(location.href, { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });
      // The URL leads to another kind of page, as when the first run has reached an empty store.
      if (fresh.dataset.live !== shown.dataset.live) {
        const problem = fresh.querySelector(".problem pre");
        if (problem) {
          throw new Error(`The server says: ${problem.textContent}.`);
        }
        location.reload();
        return;
      }
      if (fresh.innerHTML !== shownHtml) {
        shownHtml = fresh.innerHTML;
        replaceLivePart(shown, fresh);
      }
      showOffline();
    }
  } catch (error) {
    showOffline(describeFetchError(error));
  }
  setTimeout(pollLivePart, POLL_INTERVAL_MS, shownHtml);
}

// Starting up

document.addEventListener("keydown", handleKeyDown);
document.addEventListener("click", handleClick);
document.addEventListener("input", checkLengthInBytes);
document.addEventListener("submit", submitInPlace);

if (document.querySelector("[data-live]")) {
  setTimeout(pollLivePart, POLL_INTERVAL_MS, document.querySelector("[data-live]").innerHTML);
}
if (stepPanel) {
  selectStepFromUrl();
  // On loading, the browser scrolls to the URL's fragment too, but to a place that the panel may
  // cover. So scroll again after that.
  addEventListener("load", () => requestAnimationFrame(scrollToSelectedStep));
  addEventListener("hashchange", selectStepFromUrl);
}
