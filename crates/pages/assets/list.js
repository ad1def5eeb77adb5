// Fills in the lists: the first words of the rows that are in view, and the names that filters suggest.
{
  /** Rows that come into view within this time are asked for together. */
  const BATCH_DELAY_MS = 120;

  /** Each run's line, once it has been fetched. A live list draws its rows again and again. */
  const linesByRun = new Map();
  const slotsInView = new Set();
  let isFetching = false;
  let timer;

  const observer = new IntersectionObserver((entries) => {
    for (const entry of entries) {
      if (entry.isIntersecting) {
        slotsInView.add(entry.target);
      } else {
        slotsInView.delete(entry.target);
      }
    }
    fetchSoon();
  });

  function fetchSoon() {
    clearTimeout(timer);
    timer = setTimeout(fetchFirstWords, BATCH_DELAY_MS);
  }

  /** Returns false if the slot's line has not been fetched. */
  function fillSlot(slot) {
    const line = linesByRun.get(slot.dataset.firstWords);
    if (!line) {
      return false;
    }
    slot.replaceChildren(line.cloneNode(true));
    observer.unobserve(slot);
    slotsInView.delete(slot);
    return true;
  }

  async function fetchFirstWords() {
    if (isFetching || slotsInView.size === 0) {
      return;
    }
    isFetching = true;
    const asked = [...slotsInView];
    const body = new URLSearchParams(asked.map((slot) => ["run", slot.dataset.firstWords]));
    const part = await fetchPart("/first-words", { method: "POST", body }).catch(() => null);
    for (const line of part?.querySelectorAll("[data-run]") ?? []) {
      linesByRun.set(line.dataset.run, line);
    }
    // After a failure, a row is asked for again when it next comes into view.
    for (const slot of asked) {
      if (!fillSlot(slot)) {
        slot.textContent = "The first words could not be loaded.";
        slotsInView.delete(slot);
      }
    }
    isFetching = false;
    fetchSoon();
  }

  function watchSlots() {
    observer.disconnect();
    slotsInView.clear();
    // A run that is still arriving may have had no words yet.
    for (const [run, line] of linesByRun) {
      if (line.matches("[data-may-change]")) {
        linesByRun.delete(run);
      }
    }
    for (const slot of queryAll("[data-first-words]")) {
      if (!fillSlot(slot)) {
        observer.observe(slot);
      }
    }
  }

  async function fetchNames(event) {
    const form = event.currentTarget;
    if (!event.target.matches("[list]")) {
      return;
    }
    form.removeEventListener("focusin", fetchNames);
    // The fields work without their suggestions.
    const part = await fetchPart("/filter-names").catch(() => null);
    for (const names of part?.querySelectorAll("datalist") ?? []) {
      document.getElementById(names.id)?.replaceWith(names);
    }
  }

  watchSlots();
  document.addEventListener("livepartchange", watchSlots);
  document.querySelector("form[data-suggests]")?.addEventListener("focusin", fetchNames);
}
