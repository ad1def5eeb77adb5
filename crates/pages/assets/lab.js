
// Keeps the page of a running experiment up to date, without moving the focus.

const JOB_POLL_MS = 700;

async function fetchJobCard() {
  try {
    const response = await fetch(location.pathname);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return page.querySelector("#job") ?? (response.status < 500 ? null : undefined);
  } catch {
    return undefined;
  }
}

async function followJob(card) {
  const latest = await fetchJobCard();
  if (latest === null) {
    // The server has forgotten the job, or the reader. Its own page says which.
    location.reload();
    return;
  }
  if (latest && !latest.hasAttribute("data-running")) {
    card.replaceWith(latest);
    latest.focus();
    return;
  }
  if (latest) {
    card.querySelector("#job-progress").replaceWith(latest.querySelector("#job-progress"));
  }
  setTimeout(followJob, JOB_POLL_MS, card);
}

for (const card of document.querySelectorAll("#job[data-running]")) {
  setTimeout(followJob, JOB_POLL_MS, card);
}
