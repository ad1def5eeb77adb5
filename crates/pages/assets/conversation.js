// Adds selection to the page of a conversation, and loads its parts in place. It follows page.js in
// one script, and uses that file's `fetchPart`, `describeFetchError`, `queryAll` and `SHORTCUTS`.

const conversation = document.getElementById("conversation");
const selectionPanel = conversation && document.getElementById("panel");

/** The characters that are quoted on each side of a value that was found. */
const EXCERPT_MARGIN = 50;
/** A longer value is looked for by its start. */
const MAX_PATTERN_LENGTH = 200;

/** The link that opened the panel, and to which closing it returns. */
let selectedLink = null;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Loading in place

async function fetchContent(url) {
  const part = await fetchPart(url);
  const problem = part.querySelector(":scope > .problem pre");
  if (problem) {
    throw new Error(problem.textContent);
  }
  return part;
}

/** A link that has failed stays where it is, so that it can be tried again. */
function showFailure(link, error) {
  if (link.nextElementSibling?.matches("[role=alert]")) {
    link.nextElementSibling.remove();
  }
  link.after(createElement("p", { className: "gap", role: "alert" }, describeFetchError(error)));
}

/** The loads that are under way, by link, so that a second click does not load anything twice. */
const loadsByLink = new WeakMap();

/** Calls `place` with what the link leads to. Returns false if that could not be loaded. */
function loadLink(link, place) {
  const load = async () => {
    link.ariaBusy = "true";
    try {
      const content = await fetchContent(link.href);
      link.parentElement?.querySelector(":scope > [role=alert]")?.remove();
      place(content);
      return true;
    } catch (error) {
      showFailure(link, error);
      return false;
    } finally {
      link.ariaBusy = null;
      loadsByLink.delete(link);
    }
  };
  if (!loadsByLink.has(link)) {
    loadsByLink.set(link, load());
  }
  return loadsByLink.get(link);
}

function loadRest(link) {
  return loadLink(link, (rest) => {
    const hadFocus = document.activeElement === link;
    const parent = link.parentElement;
    link.replaceWith(...rest.childNodes);
    if (hadFocus) {
      focusWithoutScrolling(parent.querySelector("a.rest") ?? parent);
    }
  });
}

function placePart(part) {
  const placeholder = document.getElementById(part.id);
  if (!placeholder?.matches("[data-first]")) {
    return;
  }
  const hadFocus = placeholder.contains(document.activeElement);
  part.removeAttribute("data-part");
  placeholder.replaceWith(part);
  markCauses(part);
  if (hadFocus) {
    focusWithoutScrolling(part.querySelector("[data-stop]") ?? part);
  }
}

function showImage(link) {
  const image = createElement("img", { src: link.href, alt: "An image from the conversation" });
  image.addEventListener("error", () => image.replaceWith("It cannot be shown."));
  link.replaceWith(image);
  focusWithoutScrolling(image);
}

/** Returns the element of an entry or a step, after loading its part if need be. */
async function findRow(id) {
  const row = document.getElementById(id);
  const placeholders = queryAll(".part[data-first]");
  if (row || placeholders.length === 0) {
    return row;
  }
  if (id.startsWith("step-")) {
    const url = `${conversation.dataset.parts}&step=${encodeURIComponent(id)}`;
    await fetchContent(url).then(placePart, (error) => showFailure(placeholders[0].firstChild, error));
  } else {
    const index = Number(id.slice("entry-".length));
    const holder = placeholders.find(({ dataset }) => dataset.first <= index && index < dataset.end);
    if (holder) {
      await loadLink(holder.querySelector(".unloaded"), placePart);
    }
  }
  return document.getElementById(id);
}

function focusWithoutScrolling(element) {
  if (!element.matches("a, summary, [tabindex]")) {
    element.tabIndex = -1;
  }
  element.focus({ preventScroll: true });
}

function openFoldsAround(element) {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
}

/** Rows far from the screen have only an estimated height, so scroll again once they are laid out. */
function reveal(element, block) {
  openFoldsAround(element);
  element.scrollIntoView({ block });
  requestAnimationFrame(() => requestAnimationFrame(() => element.scrollIntoView({ block })));
}

// Finding a value in an entry

function escapePattern(text) {
  return text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
}

/** Matches a text as a whole word in any case, and a number also as in "$1,250.00". */
function patternFor(value) {
  const number = value.match(/^-?(\d+)(?:\.(\d*?)0*)?$/);
  if (number) {
    const fraction = number[2] ? `\\.${number[2]}0*` : "(?:\\.0+)?";
    const digits = [...number[1]].join(",?");
    return new RegExp(`(?<![\\p{L}\\d]|\\d[.,:])${digits}${fraction}(?![\\d]|[.:]\\d)`, "gu");
  }
  const words = value.slice(0, MAX_PATTERN_LENGTH).toWellFormed().trim().split(/\s+/);
  const end = value.length > MAX_PATTERN_LENGTH ? "" : "(?![a-z\\d])";
  return new RegExp(`(?<![a-z\\d])${words.map(escapePattern).join("\\s+")}${end}`, "giu");
}

/** The text nodes of an entry's content, without the words that the page has added. */
function contentNodes(entry) {
  const nodes = [];
  for (const content of entry.querySelectorAll(".content")) {
    const walker = document.createTreeWalker(content, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const parent = walker.currentNode.parentElement;
      const isPunctuation = parent.closest(".tree") && !parent.closest(".name, .string, .literal");
      if (!isPunctuation && !parent.closest(".origin, .more, .picture, .attachment")) {
        nodes.push(walker.currentNode);
      }
    }
  }
  return nodes;
}

/** Joins the nodes' texts, with punctuation between fields. Returns also where each node starts. */
function joinNodes(nodes) {
  let text = "";
  let previousField = null;
  const starts = [];
  for (const node of nodes) {
    const field = node.parentElement.closest(".name, .string, .literal, .content > *");
    if (previousField && field !== previousField) {
      text += previousField.matches(".name") ? ": " : ", ";
    }
    previousField = field;
    starts.push(text.length);
    text += node.data;
  }
  return { text, starts };
}

/** Wraps each match in `mark`, even if it runs across elements. Returns an excerpt of the first. */
function markMatches(entry, pattern, className) {
  const nodes = contentNodes(entry);
  const { text, starts } = joinNodes(nodes);
  const matches = [...text.matchAll(pattern)].filter((match) => match[0]);

  // Going backwards keeps the earlier offsets valid.
  let index = nodes.length - 1;
  for (const match of matches.toReversed()) {
    const end = match.index + match[0].length;
    for (; index >= 0; index--) {
      const range = new Range();
      const from = Math.max(match.index - starts[index], 0);
      const to = Math.min(end - starts[index], nodes[index].length);
      if (from < to) {
        range.setStart(nodes[index], from);
        range.setEnd(nodes[index], to);
        range.surroundContents(createElement("mark", { className }));
      }
      if (starts[index] <= match.index) {
        break;
      }
    }
  }
  return matches.length > 0 ? excerptOf(text, matches[0]) : null;
}

function excerptOf(text, match) {
  const end = match.index + match[0].length;
  const before = text.slice(Math.max(match.index - EXCERPT_MARGIN, 0), match.index);
  const after = text.slice(end, end + EXCERPT_MARGIN);
  return [
    match.index > EXCERPT_MARGIN ? `…${before}` : before,
    createElement("mark", {}, match[0]),
    end + EXCERPT_MARGIN < text.length ? `${after}…` : after,
  ];
}

/** The words of a value that look like ids or amounts, for a source that holds only some of it. */
function patternForTokens(value) {
  const tokens = value.match(/[\p{L}\d][\p{L}\d_@.-]*[\p{L}\d]/gu) ?? [];
  const distinctive = tokens.filter((token) => token.length > 2 && /[\d_@]/.test(token));
  const choices = distinctive.slice(0, MAX_PATTERN_LENGTH).map(escapePattern).join("|");
  return new RegExp(`(?<![a-z\\d])(?:${choices})(?![a-z\\d])`, "giu");
}

/** Marks a value in an entry. With `mayLoad`, it loads more of a long entry until it is found. */
async function markValue(entry, value, mayLoad) {
  const link = selectedLink;
  removeMarks(entry);
  let excerpt = markMatches(entry, patternFor(value), "value");
  while (!excerpt && mayLoad && entry.querySelector("a.rest")) {
    if (!(await loadRest(entry.querySelector("a.rest"))) || selectedLink !== link) {
      return null;
    }
    excerpt = markMatches(entry, patternFor(value), "value");
  }
  return excerpt ?? markMatches(entry, patternForTokens(value), "value");
}

function removeMarks(scope) {
  const parents = new Set();
  for (const mark of scope.querySelectorAll("mark.value")) {
    parents.add(mark.parentElement);
    mark.replaceWith(...mark.childNodes);
  }
  for (const parent of parents) {
    parent.normalize();
  }
}

/** Matches a passage by its words alone, since Markdown and JSON are drawn with other punctuation. */
function patternForPassage(passage) {
  const drawn = passage.replace(/\\u([\da-f]{4})/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16))).replace(/\\[nrt]/g, " ");
  const words = drawn.match(/[\p{L}\d]+/gu);
  return words && new RegExp(`(?<![\\p{L}\\d])${words.join("[^\\p{L}\\d]*")}(?![\\p{L}\\d])[.!?]?`, "gu");
}

/** Marks the passages that `blame` measured. One that is not found as a whole keeps its quotation. */
function markCauses(scope) {
  for (const figures of scope.querySelectorAll(".blamed[data-passage]")) {
    const entry = figures.closest(".row");
    const className = figures.matches(".needed") ? "needed" : "tipped";
    const pattern = patternForPassage(figures.dataset.passage);
    if (pattern && markMatches(entry, pattern, className)) {
      figures.querySelector("q")?.remove();
      for (const mark of entry.querySelectorAll(`mark.${className}`)) {
        openFoldsAround(mark);
      }
    }
  }
}

// Selecting

function clearSelection() {
  removeMarks(conversation);
  for (const element of conversation.querySelectorAll(".selected, .lit, .seen")) {
    element.classList.remove("selected", "lit", "seen");
  }
  selectedLink = null;
}

function showInPanel(...content) {
  selectionPanel.replaceChildren(...content);
  selectionPanel.hidden = false;
  selectionPanel.parentElement.scrollTop = 0;
  selectionPanel.scrollTop = 0;
}

function panelHeader(title) {
  const close = createElement("button", { className: "quiet", type: "button" }, "Close ");
  close.append(createElement("kbd", {}, "Esc"));
  close.dataset.close = "";
  return createElement("header", {}, createElement("h2", {}, title), close);
}

function closeSelection() {
  const link = selectedLink;
  if (!link) {
    return;
  }
  clearSelection();
  selectionPanel.hidden = true;
  history.replaceState(null, "", location.pathname + location.search);
  link.focus({ preventScroll: true });
  reveal(link, "nearest");
}

function markSeenEntries(ranges) {
  const bounds = ranges.split(" ").map((range) => range.split("-").map(Number));
  for (const entry of conversation.querySelectorAll(".entry")) {
    const index = Number(entry.id.slice("entry-".length));
    entry.classList.toggle("seen", bounds.some(([start, end]) => start <= index && index < end));
  }
}

/** Selects a step or a model call, whose link leads to the page with its details. */
async function selectDetails(link) {
  clearSelection();
  selectedLink = link;
  const row = link.closest(".model") ?? link.closest(".step");
  row.classList.add("selected");
  history.replaceState(null, "", `#${row.id}`);
  if (link.dataset.saw) {
    markSeenEntries(link.dataset.saw);
  }

  const details = await fetchContent(link.href).then(
    (part) => [...part.childNodes],
    (error) => [panelHeader(link.textContent), createElement("p", { role: "alert" }, describeFetchError(error))],
  );
  // Something else may have been selected during the fetch.
  if (selectedLink === link) {
    showInPanel(...details);
    if (link.dataset.saw) {
      const note = "In the conversation, a bar marks what it saw.";
      selectionPanel.querySelector(".facts")?.after(createElement("p", { className: "muted" }, note));
    }
    selectionPanel.focus({ preventScroll: true });
    reveal(link, "nearest");
  }
}

function valueOf(argument) {
  return contentNodes(argument.closest(".entry"))
    .filter((node) => argument.contains(node))
    .map((node) => node.data)
    .join("");
}

/** Lights up one source of the selected argument, and fills in its item in the panel. */
async function lightSource(item, mayLoad) {
  const link = selectedLink;
  const id = item.firstChild.hash.slice(1);
  const entry = mayLoad ? await findRow(id) : document.getElementById(id);
  if (!entry || selectedLink !== link) {
    return null;
  }
  entry.classList.add("lit");
  item.firstChild.textContent = entry.dataset.title;
  const excerpt = await markValue(entry, valueOf(link.closest(".argument")), mayLoad);
  item.lastChild.replaceChildren(...(excerpt ?? []));
  return selectedLink === link ? entry : null;
}

async function goToSource(item) {
  const entry = await lightSource(item, true);
  if (entry) {
    reveal(entry.querySelector("mark.value") ?? entry.querySelector(".content") ?? entry, "center");
  }
}

async function selectArgument(argument) {
  clearSelection();
  selectedLink = argument.querySelector(".origin");
  argument.classList.add("selected");

  const indexes = argument.dataset.entries.split(" ").filter(Boolean);
  const items = indexes.map((index) => {
    const link = createElement("a", { href: `#entry-${index}` }, "An entry that is not loaded yet");
    return createElement("li", {}, link, createElement("p", {}));
  });
  showInPanel(
    panelHeader(argument.dataset.argument || "The argument"),
    createElement("pre", {}, valueOf(argument)),
    createElement("p", {}, selectedLink.title),
    createElement("ol", { className: "sources", hidden: items.length === 0 }, ...items),
  );
  selectionPanel.focus({ preventScroll: true });

  if (items.length > 0) {
    await Promise.all(items.slice(1).map((item) => lightSource(item, false)));
    await goToSource(items[0]);
  }
}

/** Goes to an entry, or selects a step or a model call. */
async function goToRow(id) {
  const row = /^(entry|step|model)-/.test(id) ? await findRow(id) : null;
  if (!row) {
    return;
  }
  const stop = row.querySelector("[data-stop]") ?? row;
  openFoldsAround(row);
  focusWithoutScrolling(stop);
  reveal(stop, "center");
  if (!id.startsWith("entry-") && stop.matches("[data-panel]")) {
    await selectDetails(stop);
  }
}

// Events

/** What a click does, by the element that it is in. The first match wins. */
const CONTENT_CLICKS = [
  ["a.more", loadRest],
  ["a.picture", showImage],
];
const CONVERSATION_CLICKS = [
  ["a.unloaded", (link) => loadLink(link, placePart)],
  ["[data-close]", closeSelection],
  ["a[data-panel]", selectDetails],
  [".argument", selectArgument],
  [".sources a", (link) => goToSource(link.parentElement)],
  ["a[href^='#entry-'], a[href^='#step-']", (link) => goToRow(link.hash.slice(1))],
];

function handleContentClick(event) {
  // With a modifier key, a click keeps its usual meaning, such as opening a new tab.
  if (event.ctrlKey || event.metaKey || event.shiftKey) {
    return;
  }
  // A click that ends a selection of text, as to copy a value, selects nothing else.
  if (!event.target.closest("a, button") && !getSelection().isCollapsed) {
    return;
  }
  for (const [selector, handle] of [...CONTENT_CLICKS, ...(conversation ? CONVERSATION_CLICKS : [])]) {
    const element = event.target.closest(selector);
    if (element) {
      event.preventDefault();
      handle(element);
      return;
    }
  }
}

/** Moves to the next (1) or the previous (-1) row, from the focus or else from the selection. */
function moveToRow(direction) {
  const focused = conversation.contains(document.activeElement) ? document.activeElement : selectedLink;
  const stops = [...conversation.querySelectorAll("[data-stop]")].filter(
    (stop) => stop.matches(".history > summary") || !stop.closest(".history:not([open])"),
  );
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const ahead = stops.filter((stop) => !focused || focused.compareDocumentPosition(stop) & side);
  const next = direction > 0 || !focused ? ahead[0] : ahead.at(-1);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

function closeSelectionOnEscape(event) {
  if (event.key === "Escape" && !event.target.closest("input, textarea, select")) {
    closeSelection();
  }
}

document.addEventListener("click", handleContentClick);

if (conversation) {
  SHORTCUTS.j = () => moveToRow(1);
  SHORTCUTS.k = () => moveToRow(-1);
  document.addEventListener("keydown", closeSelectionOnEscape);
  addEventListener("hashchange", () => goToRow(location.hash.slice(1)));
  markCauses(conversation);
  goToRow(location.hash.slice(1));
}
