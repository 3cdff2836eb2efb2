// The timeline of events, and the live log.

const LOG_LINES = 500;
const LONGEST_LINE = 4000;

/** @typedef {{time: ?string, service: string, slot: ?number, level?: string, message?: string, stream?: ?string,
 *   text?: string}} Entry */

/** @param {Entry} entry @returns {string} */
const source = (entry) => (entry.service || "kume") + (entry.slot === null ? "" : `.${entry.slot}`);

/** @type {Map<string, HTMLElement>} by their JSON */
let eventItems = new Map();

/** @param {Entry} event @returns {HTMLElement} */
function eventItem(event) {
  return element("li", { error: "bad", warning: "busy" }[event.level] ?? "",
    element("time", "", timeText(event.time)), element("span", "", element("b", "", event.service || "kume"), ` ${event.message}`));
}

/** @param {AbortSignal} signal */
async function showEvents(signal) {
  const lines = (await (await call("api/events?lines=200", { signal })).text()).split("\n").filter(Boolean).reverse();
  eventItems = new Map(lines.map((line) => [line, eventItems.get(line) ?? eventItem(JSON.parse(line))]));
  arrange(byId("events"), [...eventItems.values()]);
}

/** @param {Entry} entry @returns {HTMLElement} */
function logLine(entry) {
  const text = entry.text.length > LONGEST_LINE ? `${entry.text.slice(0, LONGEST_LINE)}…` : entry.text;
  return element("div", entry.stream === "err" || entry.stream === "kume" ? "busy" : "",
    element("span", "quiet", `${entry.time ? `${timeText(entry.time)} ` : ""}${source(entry)} `), element("bdi", "", text));
}

/** A regular expression for the words as typed, in either case. @param {string} words @returns {string} */
function searchPattern(words) {
  return [...words].map((letter) => {
    const forms = new Set([letter, letter.toLowerCase(), letter.toUpperCase()]);
    return forms.size > 1 ? `(${[...forms].join("|")})` : letter.replace(/[\\^$.|?*+()[{]/, "\\$&");
  }).join("");
}

/** @type {?AbortController} */
let logStream = null;

/** Starts the log afresh; or ends it, while it may not or need not be seen. */
async function followLog() {
  logStream?.abort();
  logStream = null;
  const log = byId("log");
  if (!token.get()) log.replaceChildren();
  if (!token.get() || document.hidden) return;
  const stream = (logStream = new AbortController());
  const query = new URLSearchParams({ follow: "1", lines: String(LOG_LINES), grep: searchPattern(byId("log-search").value) });
  if (byId("log-service").value) query.set("service", byId("log-service").value);
  try {
    const response = await call(`api/logs?${query}`, { signal: stream.signal });
    log.replaceChildren();
    let backlog = 0;
    for await (const lines of batches(response)) {
      const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
      log.append(...lines.slice(-LOG_LINES).map((line) => logLine(JSON.parse(line))));
      // Someone who has scrolled up is reading, so more is kept for them.
      for (let extra = log.childElementCount - (atEnd ? 1 : 5) * LOG_LINES; extra > 0; extra--) log.firstChild.remove();
      if (atEnd) log.scrollTop = log.scrollHeight;
      await new Promise((resume) => setTimeout(resume, 100)); // a flood must leave the page time to answer
      // Rather than fall ever further behind a flood, start again from its end.
      backlog = lines.length > 50 ? backlog + lines.length : 0;
      if (backlog > 3 * LOG_LINES) stream.abort();
      if (stream.signal.aborted) break;
    }
  } catch (failure) {
    if (failure instanceof Refusal && failure.status === 400) return log.replaceChildren(element("div", "quiet", failure.message));
  }
  if (logStream === stream) logStream = null; // the next look at the supervisor starts it again
}

/** @param {Service[]} services */
function offerLogs(services) {
  const select = byId("log-service");
  const names = services.map((service) => service.name);
  if (select.dataset.names !== names.join("/")) {
    // Following a great many logs at once is work for the supervisor, so that has to be asked for.
    const chosen = select.length === 0 && names.length > FIRST_SERVICES ? names[0] : select.value;
    select.dataset.names = names.join("/");
    select.replaceChildren(new Option("All services", ""), ...names.map((name) => new Option(name, name, false, name === chosen)));
    followLog();
  } else if (!logStream) {
    followLog();
  }
}

/** @param {string} name */
function showLogOf(name) {
  byId("log-service").value = name;
  byId("log").focus();
  followLog();
}

