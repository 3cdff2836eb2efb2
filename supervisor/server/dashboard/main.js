// Looks at the supervisor a few times a second, while the page can be seen.

const PAUSE_MS = 400;
const PATIENCE_MS = 4000;

/** @type {Service[]} */
let latestServices = [];
let eventsShown = "";
/** @type {?number} */
let lastSeen = null;

/** @param {string} text empty for none */
function setBanner(text) {
  setText(byId("banner"), text);
  byId("banner").hidden = !text;
  document.body.classList.toggle("lost", Boolean(text));
}

/** @param {string} text @param {string} tone */
function setSummary(text, tone) {
  setState(byId("summary"), text, tone);
  document.title = tone === "good" ? "Kume" : `${text} · Kume`;
}

/** @param {Status} status */
function showHeader({ supervisor, services }) {
  const troubled = services.filter((service) => !service.as_configured);
  const workers = sum(services, (service) => service.workers.filter((worker) => worker.pid).length);
  if (supervisor.state !== "running") setSummary(`The supervisor is ${supervisor.state}`, "busy");
  else if (troubled.length === 1) setSummary(`${troubled[0].name} is not as configured`, "bad");
  else if (troubled.length > 1) setSummary(`${troubled.length} services are not as configured`, "bad");
  else setSummary("All as configured", "good");
  const about = [counted(services.length, "service"), counted(workers, "worker"), `pid ${supervisor.pid}`,
    `up ${spanText(supervisor.uptime_s)}`, `v${supervisor.version}`];
  setText(byId("about"), about.join(" · "));
}

async function look() {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  /** @type {Status} */
  const status = await (await call(token.get() ? "api/status" : "durum", { signal })).json();
  lastSeen = Date.now();
  latestServices = status.services;
  document.querySelector("main").hidden = false;
  setBanner("");
  showHeader(status);
  recordSamples(status.services);
  showServices(status.services);
  offerLogs(status.services);
  const { pid, upgrades, events } = status.supervisor;
  const latest = [pid, upgrades, events, Boolean(token.get())].join();
  if (eventsShown !== latest) await showEvents(signal);
  eventsShown = latest;
}

function signOut() {
  token.set(null);
  cards.clear();
  followLog();
}

/** @param {Error} failure */
function showFailure(failure) {
  if (failure instanceof Refusal && failure.status === 401) {
    if (token.get()) return signOut();
    document.querySelector("main").hidden = true;
    setSummary("Not signed in", "idle");
    return setBanner("This page needs the token. Open the link that “supervisor dashboard” prints.");
  }
  setSummary("No contact", "bad");
  const stale = lastSeen ? ` This is how things stood at ${timeText(lastSeen)}.` : "";
  setBanner(`Lost the supervisor.${stale} Trying again…`);
}

/** @type {number | undefined} */
let typing;
byId("log-search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(followLog, 300);
};
byId("log-service").onchange = followLog;
byId("filter").oninput = () => showServices(latestServices);
byId("more-services").onclick = () => {
  serviceLimit += 50;
  showServices(latestServices);
};
byId("sign-out").onclick = signOut;
document.addEventListener("visibilitychange", followLog);
window.addEventListener("hashchange", takeTokenFromLink);

takeTokenFromLink();
for (;;) {
  // A refusal says nothing about a token that arrived while the request was on its way.
  const sent = token.get();
  if (!document.hidden) await look().catch((failure) => token.get() === sent && showFailure(failure));
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
}
