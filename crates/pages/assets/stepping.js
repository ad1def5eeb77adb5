// The keys with which a reader steps through a list of runs, and marks each run right or wrong.
{
  const bar = document.querySelector(".stepping");
  const statusLine = document.getElementById("stepping-status");

  /** The last mark that has not been answered yet. It resolves to whether it was saved. */
  let pendingMark = null;
  /** While the next run loads, a key that is meant for it must not mark this one. */
  let isLeaving = false;

  async function saveMark(form, label) {
    const url = new URL(form.action);
    url.searchParams.set("then", "notes");
    const body = new URLSearchParams({ label });
    try {
      const response = await fetch(url, { method: "POST", body, keepalive: true });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!response.ok) {
        throw new Error(page.querySelector(".problem pre")?.textContent ?? response.statusText);
      }
      for (const selector of ["#labels", "#notes .lines"]) {
        document.querySelector(selector)?.replaceWith(page.querySelector(selector));
      }
      statusLine.textContent = `Marked ${label}.`;
      return true;
    } catch (error) {
      statusLine.textContent = `The mark was not saved: ${describeFetchError(error)}`;
      return false;
    }
  }

  async function markInPlace(event) {
    event.preventDefault();
    const { target: form, submitter } = event;
    // Marks are sent one after the other, so that the last one holds.
    const mark = Promise.resolve(pendingMark).then(() => saveMark(form, submitter.value));
    pendingMark = mark;
    await mark;
    if (pendingMark === mark) {
      pendingMark = null;
    }
  }

  /** Stays on the page if a mark that was still on its way has failed, so that the reader sees that. */
  async function step(link) {
    isLeaving = true;
    if (pendingMark && !(await pendingMark)) {
      isLeaving = false;
      return;
    }
    statusLine.textContent = "Finding the next run…";
    link.click();
  }

  function stay() {
    if (isLeaving) {
      isLeaving = false;
      statusLine.textContent = "";
    }
  }

  function handleShortcut(event) {
    // Escape stops a page from loading.
    if (event.key === "Escape") {
      stay();
    }
    const isTyping = event.target.closest("input, textarea, select, [contenteditable]");
    // Many keyboards have the brackets behind AltGr or Option, and AltGr may read as Ctrl and Alt.
    const isBracket = ["[", "]"].includes(event.key);
    const isOtherShortcut = event.metaKey || (isBracket ? event.ctrlKey && !event.altKey : event.ctrlKey || event.altKey);
    if (isTyping || isOtherShortcut || event.repeat || isLeaving) {
      return;
    }
    const controls = [...bar.querySelectorAll("[aria-keyshortcuts]")];
    const control = controls.find((control) => control.getAttribute("aria-keyshortcuts") === event.key);
    if (!control) {
      return;
    }
    event.preventDefault();
    if (isBracket) {
      step(control);
    } else {
      control.click();
    }
  }

  if (bar) {
    document.addEventListener("keydown", handleShortcut);
    bar.addEventListener("submit", markInPlace);
    // The browser may bring this page back as it was left.
    addEventListener("pageshow", (event) => event.persisted && stay());
  }
}
