// The scripts here are joined into one module, in the order that CMakeLists.txt gives. Whatever comes from
// the supervisor enters the page as text, never as markup.

/** @typedef {Record<string, any>} Parts */

/** @param {string} id @returns {any} */
const byId = (id) => document.getElementById(id);

/** @param {string} tag @param {string} className @param {...(Node | string)} children @returns {HTMLElement} */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** A template's copy as `root`, with its parts by name. @param {string} id @returns {Parts} */
function instantiate(id) {
  const root = byId(id).content.firstElementChild.cloneNode(true);
  const parts = [...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { root, ...Object.fromEntries(parts) };
}

/** Leaves the node alone if nothing changes, so that a selection lasts. @param {Node} node @param {unknown} value */
function setText(node, value) {
  if (node.textContent !== String(value)) node.textContent = String(value);
}

/** Makes these the children, leaving those in place alone, so that focus lasts.
 * @param {Element} parent @param {Element[]} children */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {string} href @param {string} className @param {...(Node | string)} children @returns {HTMLElement} */
const link = (href, className, ...children) => Object.assign(element("a", className, ...children), { href });

/** Replaces the children only if they differ, so that a selection, the focus and a click under way all last.
 * @param {Element} parent @param {(Node | string)[]} children */
function fill(parent, children) {
  const made = element("div", "", ...children);
  if (made.innerHTML !== parent.innerHTML) parent.replaceChildren(...made.childNodes);
}

/** A table's cell. On a phone, it shows its own heading. @param {string} heading @param {string} className
 * @param {...(Node | string)} children @returns {HTMLElement} */
function cell(heading, className, ...children) {
  const made = element("td", className, ...children);
  made.dataset.heading = heading;
  return made;
}

/** @param {HTMLInputElement} input @param {() => void} act called when the typing pauses */
function afterTyping(input, act) {
  let timer = 0;
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(act, 300);
  };
}

/** @param {number} ms @returns {Promise<void>} */
const sleep = (ms) => new Promise((resume) => setTimeout(resume, ms));

/** @template T @param {T[]} items @param {(item: T) => number} measure @returns {number} */
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

/** @param {number} count @param {string} noun @returns {string} */
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} value @returns {string} */
const numberText = (value) => value.toLocaleString([], { maximumSignificantDigits: 3 });

/** @param {number} seconds @returns {string} */
function spanText(seconds) {
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
  return `${Math.floor(whole / 86400)}d ${Math.floor(whole / 3600) % 24}h`;
}

/** @param {number} bytes @returns {string} */
const sizeText = (bytes) => (bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(2)} GB`);

/** @param {number} percent @returns {string} */
const percentText = (percent) => `${percent.toFixed(1)}%`;

const clockFormat = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const dayFormat = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });

/** The local time, with the day unless that is today. @param {string | number} stamp @returns {string} */
function timeText(stamp) {
  const time = new Date(stamp);
  const today = time.toDateString() === new Date().toDateString();
  return (today ? "" : `${dayFormat.format(time)} `) + clockFormat.format(time);
}

/** @param {number} time @returns {string} */
const stampOf = (time) => new Date(time).toISOString();

/** @type {Record<string, string>} */
const TONES = {
  running: "good", ready: "good", failed: "bad", degraded: "bad", backoff: "bad", blocked: "bad", unstable: "bad",
  stopped: "idle", exited: "idle", done: "idle", scheduled: "idle",
};

/** @param {Element} node @param {string} text @param {string} [tone] */
function setState(node, text, tone = TONES[text] ?? "busy") {
  setText(node, text);
  node.className = `state ${tone}`;
}

/** @template T @param {T[]} items @param {(item: T) => boolean} urgent @returns {T[]} */
const urgentFirst = (items, urgent) => [...items.filter(urgent), ...items.filter((item) => !urgent(item))];
