// What the page is looking at. It is all in the address, so that Back works and a link can be passed on.

/** @type {Record<string, {label: string, ms: number}>} */
const RANGES = {
  "1h": { label: "Hour", ms: 3600e3 },
  "1d": { label: "Day", ms: 86400e3 },
  "30d": { label: "Month", ms: 30 * 86400e3 },
};

/** `service` is empty for all of them, and `at` is null for the present.
 * @type {{service: string, range: string, at: ?number}} */
const view = { service: "", range: "1h", at: null };

/** @param {Partial<typeof view>} changes @returns {string} */
function addressOf(changes) {
  const { service, range, at } = { ...view, ...changes };
  return `#${parametersOf({ service, range: range === "1h" ? "" : range, at: at && stampOf(at) })}`;
}

/** @param {string} service @returns {HTMLElement} */
const serviceLink = (service) => link(addressOf({ service, at: null }), "name", service);

/** A link to the moment of an event. @param {string} service @param {string} stamp @returns {HTMLElement} */
const momentLink = (service, stamp) => link(addressOf({ service, at: Date.parse(stamp) }), "time", timeText(stamp));

/** Reads the address into `view`, and takes the token out of it. */
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const at = Date.parse(given.get("at"));
  view.service = given.get("service") ?? "";
  view.range = Object.hasOwn(RANGES, given.get("range")) ? given.get("range") : "1h";
  view.at = at > 0 ? at : null;
  token.set(given.get("token") ?? token.get());
  if (given.has("token")) history.replaceState(null, "", addressOf({}));
}

function showViewControls() {
  byId("back").hidden = !view.service;
  byId("back").href = addressOf({ service: "", at: null });
  [...byId("ranges").children].forEach((choice, index) => {
    const range = Object.keys(RANGES)[index];
    Object.assign(choice, { href: addressOf({ range }), ariaCurrent: String(range === view.range) });
  });
  byId("moment").hidden = !view.at;
  byId("to-present").href = addressOf({ at: null });
  if (view.at) setText(byId("moment-text"), `The events and the log are at ${timeText(view.at)}.`);
  const when = new Date(view.at ?? Date.now());
  byId("when").value = stampOf(when.getTime() - when.getTimezoneOffset() * 60e3).slice(0, 16);
}

byId("ranges").append(...Object.values(RANGES).map(({ label }) => link("#", "button", label)));
byId("go-to").onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  location.hash = addressOf({ at: new Date(byId("when").value).getTime() });
};
