// What is wrong now, and what went wrong in the last day, in plain words.

const ERROR_WINDOW_MS = 60_000;
const MOST_INCIDENTS = 5;

/** @type {Record<string, string>} the kinds of event that mean trouble, and what to call one */
const INCIDENTS = {
  crash: "crash", gave_up: "stop after repeated failures", killed: "kill", rollout_failed: "failed deploy",
  rollback: "rollback", error_rate: "rise in 5xx", supervisor_lost: "loss of the supervisor",
};

/** @typedef {{service: Service, tone: string, text: string}} Problem */

/** @type {Map<string, {time: number, total: number, errors: number}[]>} each service's counts over the last minute */
let answerCounts = new Map();

/** @param {Service[]} services */
function recordAnswers(services) {
  const time = performance.now();
  answerCounts = new Map(services.filter((service) => service.answers).map(({ name, answers: { total, errors } }) => {
    const kept = (answerCounts.get(name) ?? [])
      .filter((each) => each.time > time - ERROR_WINDOW_MS && each.total <= total);
    return [name, [...kept, { time, total, errors }]];
  }));
}

/** @param {Service} service @returns {?string} */
function errorRateText(service) {
  const counts = answerCounts.get(service.name);
  if (!counts) return null;
  const errors = counts.at(-1).errors - counts[0].errors;
  const share = errors / (counts.at(-1).total - counts[0].total);
  return errors >= 5 && share >= 0.05 ? `answers ${Math.round(100 * share)}% of its requests with 5xx` : null;
}

/** @param {Service} service @returns {number} */
const readySlots = (service) => new Set(service.workers.filter((w) => w.state === "ready").map((w) => w.slot)).size;

/** Completes a sentence that starts with the name of a service that is not as configured.
 * @param {Service} service @returns {[string, string]} the tone and the words */
function stateInWords(service) {
  const ready = readySlots(service);
  switch (service.state) {
    case "unstable": return ["bad", "keeps failing"];
    case "failed": return ["bad", service.oneshot ? "has failed" : "is down"];
    case "scheduled": return ["bad", "failed its last run"];
    case "running": return ["bad", "failed its last deploy"];
    case "degraded":
      if (ready >= service.wanted) return ["bad", "has an unhealthy worker"];
      return ["bad", `has only ${ready} of ${service.wanted} workers ready`];
    case "stopped": return ["busy", service.stopped_by_command ? "was stopped by a command" : "is stopped"];
    case "waiting": return ["busy", "has not started"];
    default: return ["busy", `is ${service.state}`];
  }
}

/** The worst come first. @param {Service[]} services @returns {Problem[]} */
function problemsOf(services) {
  const problems = services.map((service) => {
    const [tone, text] = service.as_configured ? ["bad", errorRateText(service)] : stateInWords(service);
    return { service, tone, text };
  }).filter((problem) => problem.text);
  return urgentFirst(problems, (problem) => problem.tone === "bad");
}

/** The workers that are failing. @param {Service} service @returns {WorkerView[]} */
const failingWorkers = (service) => service.workers.filter(({ last_exit: exit, state, failures }) => {
  const unrecovered = ["starting", "exited"].includes(state) || service.state === "unstable";
  return exit && (["backoff", "failed"].includes(state) || (failures > 0 && unrecovered));
});

/** @param {Problem} problem @returns {HTMLElement} */
function problemItem({ service, tone, text }) {
  const [worker] = failingWorkers(service);
  const cause = service.note || (worker ? `worker ${worker.slot} ${worker.last_exit.reason}` : "");
  const words = element("span", `state ${tone}`, serviceLink(service.name), ` ${text}`);
  return element("li", "", words, element("span", "quiet", cause && ` – ${cause}`));
}

/** @param {Problem[]} problems */
function showProblems(problems) {
  byId("problems").hidden = problems.length === 0 || Boolean(view.service);
  fill(byId("problem-list"), problems.map(problemItem));
}

/** @param {Problem[]} problems not empty @returns {(Node | string)[]} */
function problemSummary(problems) {
  if (problems.length === 1) return [serviceLink(problems[0].service.name), ` ${problems[0].text}`];
  const names = problems.flatMap(({ service }) => [", ", serviceLink(service.name)]).slice(1);
  return [`${problems.length} need attention: `, ...names];
}

/** Lists the last of each service's incidents of each kind. @param {{more: boolean, events: PastEvent[]}} answer */
function showIncidents({ more, events }) {
  /** @type {Map<string, PastEvent>} */
  const latest = new Map();
  for (const event of events.reverse()) {
    const key = `${event.service} ${event.kind}`;
    if (!latest.has(key)) latest.set(key, { ...event, count: 0 });
    latest.get(key).count++;
  }
  const items = [...latest.values()].map(({ service, time, kind, count, message }) => element("li", "",
    momentLink(service, time), " ", element("b", "", service || "kume"), `: ${INCIDENTS[kind]}`,
    count > 1 ? `, ${more ? "at least " : ""}${count} times` : "", element("span", "quiet", ` – ${message}`)));
  const rest = items.splice(MOST_INCIDENTS).length;
  if (rest > 0) items.push(element("li", "quiet", `${rest} more are among the events.`));
  fill(byId("incident-list"), items);
  byId("incidents").hidden = items.length === 0 || Boolean(view.service);
}

const incidents = new Poller((query) => getJson("api/history/events", query), showIncidents,
  () => {}); // the list of events says why

function refreshIncidents() {
  if (view.service) byId("incidents").hidden = true;
  else incidents.refresh({ since: "1d", kind: Object.keys(INCIDENTS).join(), limit: 1000 }, 5000);
}
