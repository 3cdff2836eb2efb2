// Looks at the supervisor about twice a second while the page can be seen, and draws what it finds.

const PAUSE_MS = 400;

/** The last status that came, when it was asked for and seen, and why no newer one has come.
 * @type {{status: ?Status, askedAt: number, seenAt: number, failure: ?Error}} */
const latest = { status: null, askedAt: 0, seenAt: 0, failure: null };

const serviceList = new ServiceList();
const releaseHistory = new ReleaseHistory();
const eventList = new EventList();
const logView = new LogView();

/** Whether the status describes the past. @returns {boolean} */
const isStale = () => Boolean(latest.failure) || latest.status?.supervisor.state === "lost";

/** @param {unknown} failure @returns {boolean} */
const needsToken = (failure) => failure instanceof Refusal && failure.status === 401;

/** @param {Problem[]} problems @returns {{tone: string, summary: (Node | string)[], banner?: string}} */
function verdict(problems) {
  const { failure, status, seenAt } = latest;
  if (needsToken(failure)) return { tone: "idle", summary: ["Not signed in"] };
  const lastSeen = status && timeText(status.supervisor.last_seen ?? seenAt);
  const past = status ? ` These are the last known workers, as of ${lastSeen}.` : "";
  if (failure) {
    const why = failure instanceof Refusal ? `: ${failure.message}` : ", or the way to it: nothing answers here";
    return { tone: "bad", summary: ["No contact"], banner: `Lost the supervisor${why}.${past} Trying again…` };
  }
  const { state } = status.supervisor;
  if (state === "lost") {
    const banner = `The supervisor has died or is stuck, so nothing replaces a worker that fails.${past}`;
    return { tone: "bad", summary: ["The supervisor is gone"], banner };
  }
  if (state !== "running") return { tone: "busy", summary: [`The supervisor is ${state}`] };
  if (problems.length === 0) return { tone: "good", summary: ["All as configured"] };
  return { tone: problems[0].tone, summary: problemSummary(problems) };
}

/** @param {Status} status @returns {string} */
function aboutText({ supervisor, services }) {
  const workers = sum(services, (service) => service.workers.filter((worker) => worker.pid).length);
  return [counted(services.length, "service"), counted(workers, "worker"), `pid ${supervisor.pid}`,
    `up ${spanText(supervisor.uptime_s)}`, `v${supervisor.version}`].join(" · ");
}

/** @param {Problem[]} problems */
function showHeader(problems) {
  const { tone, summary, banner = "" } = verdict(problems);
  byId("summary").className = `state ${tone}`;
  fill(byId("summary"), summary);
  document.title = [tone !== "good" && byId("summary").textContent, view.service, "Kume"].filter(Boolean).join(" · ");
  setText(byId("banner"), banner);
  document.body.classList.toggle("stale", isStale());
  document.body.classList.toggle("one-service", Boolean(view.service));
  byId("needs-token").hidden = !needsToken(latest.failure);
  if (needsToken(latest.failure)) byId("sign-in").open = true;
  setText(byId("about"), isStale() ? "" : aboutText(latest.status));
}

function redraw() {
  const { status, failure } = latest;
  if (!status && !failure) return;
  keepStill(() => {
    const problems = status && !isStale() ? problemsOf(status.services) : [];
    showHeader(problems);
    document.querySelector("main").hidden = !status;
    if (!status) return;
    showProblems(problems);
    serviceList.show(status.services, problems);
    refreshIncidents();
    releaseHistory.refresh();
    eventList.refresh(status.supervisor);
    logView.offer(status.services);
  });
}

/** Drops all that only the token allows one to see. @param {string} why */
function signOut(why) {
  token.set(null);
  setText(byId("refused"), why);
  if (why) byId("sign-in").open = true;
  latest.status = latest.failure = null;
  for (const card of serviceList.cards.values()) card.history.release();
  serviceList.cards.clear();
  for (const id of ["services", "problem-list", "incident-list", "events"]) byId(id).replaceChildren();
  logView.offer([]);
  for (const part of [releaseHistory, eventList, logView]) part.reset();
}

async function look() {
  const [sent, askedAt] = [token.get(), performance.now()];
  const [status, failure] = await getJson(sent ? "api/status" : "durum")
    .then((found) => [found, null], (why) => [null, why]);
  if (token.get() !== sent) return; // the answer says nothing about a token that came while it was on its way
  if (sent && needsToken(failure)) return signOut("That token is wrong, or has been changed.");
  latest.failure = failure;
  if (needsToken(failure)) latest.status = null;
  if (status) {
    Object.assign(latest, { status, askedAt, seenAt: Date.now() });
    recordAnswers(status.services);
    if (sent) setText(byId("refused"), "");
  }
  redraw();
}

function followAddress() {
  const before = { ...view, token: token.get() };
  readAddress();
  showViewControls();
  serviceList.redrawCharts();
  incidents.forget();
  const otherService = view.service !== before.service;
  if (otherService) {
    releaseCard();
    releaseHistory.reset();
    scrollTo(0, 0);
  }
  if (otherService || view.at !== before.at || token.get() !== before.token) {
    eventList.reset();
    logView.reset();
  }
  redraw();
  if (view.at && view.at !== before.at && latest.status) {
    releaseCard();
    byId("activity").scrollIntoView({ block: "nearest" });
  }
}

async function keepLooking() {
  for (;;) {
    if (!document.hidden) await look().catch(reportError);
    await sleep(PAUSE_MS);
  }
}

byId("sign-out").onclick = () => signOut("");
byId("token-form").onsubmit = (/** @type {Event} */ event) => {
  event.preventDefault();
  const typed = byId("token").value.trim(); // the token, or the whole link
  token.set(typed.includes("#token=") ? new URLSearchParams(typed.split("#")[1]).get("token") : typed);
  byId("token-form").reset();
  setText(byId("refused"), "");
};
window.addEventListener("hashchange", followAddress);
matchMedia("(prefers-color-scheme: dark)").onchange = () => serviceList.redrawCharts();

followAddress();
logView.reset();
keepLooking();
