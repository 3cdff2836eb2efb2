// A card for each service. Long lists show their start, with whatever is in trouble first.

const FIRST_WORKERS = 12;
const FIRST_SERVICES = 20;

/** @param {WorkerView} worker @returns {string} */
const workerState = (worker) => (worker.blocked && worker.state === "ready" ? "blocked" : worker.state);

/** @param {WorkerView} worker @returns {boolean} */
const diedLately = (worker) => worker.last_exit?.ago_s < 60 && worker.last_exit.code !== 0;

/** @param {Exit} exit @returns {string} */
const exitText = (exit) => `${exit.reason.replace(/^was /, "")}, ${spanText(exit.ago_s)} ago`;

/** @type {[string, string, (worker: WorkerView) => unknown][]} heading, class and content */
const COLUMNS = [
  ["Slot", "", (w) => w.slot],
  ["State", "", workerState],
  ["PID", "number", (w) => w.pid],
  ["Gen", "number", (w) => w.generation],
  ["Restarts", "number", (w) => w.restarts],
  ["Uptime", "number", (w) => w.pid && spanText(w.uptime_s)],
  ["CPU", "number", (w) => w.pid && percentText(w.cpu_percent)],
  ["Memory", "number", (w) => w.pid && sizeText(w.rss_bytes)],
  ["Requests", "number figure", (w) => w.figures?.requests.toLocaleString()],
  ["Lag", "number figure", (w) => w.figures && `${Math.round(Math.max(w.figures.loop_lag_ms, w.figures.busy_ms))} ms`],
  ["Pool", "number figure", (w) => w.figures?.pool_queue],
  ["Last exit", "", (w) => w.last_exit && exitText(w.last_exit)],
];

/** @template T @param {T[]} items @param {number} limit @param {(item: T) => boolean} urgent @returns {T[]} */
function firstOf(items, limit, urgent) {
  if (items.length <= limit) return items;
  return [...items.filter(urgent), ...items.filter((item) => !urgent(item))].slice(0, limit);
}

/** @param {string} question @returns {Promise<boolean>} */
function confirmed(question) {
  const dialog = byId("confirm");
  setText(byId("question"), question);
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

class ServiceCard {
  /** @param {string} name */
  constructor(name) {
    const parts = (this.parts = instantiate("service"));
    this.name = name;
    this.limit = FIRST_WORKERS;
    /** @type {Map<string, HTMLElement>} */
    this.rows = new Map();
    this.figures = CHARTS.map(() => instantiate("chart"));
    parts.name.textContent = name;
    parts.root.setAttribute("aria-label", name);
    parts.charts.append(...this.figures.map((figure) => figure.root));
    parts.headings.append(...COLUMNS.map(([heading, kind]) => element("th", kind, heading)));
    parts.restart.onclick = () => this.order("restart");
    parts.start.onclick = () => this.order("start");
    parts.stop.onclick = async () => (await confirmed(`Stop every worker of ${name}?`)) && this.order("stop");
    parts.log.onclick = () => showLogOf(name);
    parts.scaler.onsubmit = async (/** @type {Event} */ event) => {
      event.preventDefault();
      const workers = parts.count.valueAsNumber;
      if (workers > 0 || (await confirmed(`Scale ${name} to no workers?`))) this.order("scale", { workers });
    };
    parts.more.onclick = () => {
      this.limit = this.limit < this.service.workers.length ? this.limit + 250 : FIRST_WORKERS;
      this.show(this.service);
    };
  }

  /** @param {string} verb @param {object} [fields] */
  order(verb, fields = {}) {
    const { outcome, said, output } = this.parts;
    const show = (/** @type {string} */ text, /** @type {string} */ tone, lines = []) => {
      clearTimeout(this.fading);
      outcome.hidden = false;
      outcome.className = `callout ${tone}`;
      setText(said, text);
      setText(output, lines.join("\n"));
      if (tone === "good") this.fading = setTimeout(() => (outcome.hidden = true), 8000);
    };
    show(`Asked to ${verb} ${this.name}…`, "busy");
    command(verb, { services: [this.name], ...fields }, show);
  }

  /** @param {Service} service */
  show(service) {
    const { parts } = this;
    if (service.wanted !== this.service?.wanted) parts.count.value = service.wanted;
    this.service = service;
    const ready = new Set(service.workers.filter((w) => w.state === "ready").map((w) => w.slot)).size;
    const next = service.next_run && `next run ${timeText(service.next_run)}`;
    setState(parts.state, service.state);
    setText(parts.facts, [next ?? `${ready} of ${service.wanted} ready`, ...service.listen].join(" · "));
    const notes = [
      service.stopped_by_command && "stopped by command",
      service.wanted !== service.configured && `scaled to ${service.wanted} (the file says ${service.configured})`,
      service.dropped_lines > 0 && `${counted(service.dropped_lines, "log line")} dropped`,
      service.note,
      service.workers.some((worker) => worker.exposed) && "other machines can reach its workers' own ports",
      service.proxy && `proxied: ${counted(service.proxy.requests, "request")}, ` +
        `${counted(service.proxy.errors, "error")}, ${Math.round(service.proxy.latency_ms)} ms`,
    ];
    setText(parts.note, notes.filter(Boolean).join("; "));
    parts.stop.hidden = ["stopped", "done"].includes(service.state);
    parts.start.hidden = !["stopped", "done", "failed", "scheduled"].includes(service.state);
    parts.charts.hidden = !trends.get(service.name).samples.some((sample) => sample.memory + sample.queue > 0);
    this.showRollout(service.rollout);
    this.showTrouble(service.workers);
    this.showWorkers(service);
    drawCharts(this.figures, service);
  }

  /** @param {Service["rollout"]} rollout */
  showRollout(rollout) {
    this.parts.rollout.hidden = !rollout;
    if (!rollout) return;
    const stage = rollout.stage.replace("_", " ");
    setText(this.parts.stage, `Generation ${rollout.generation}: ${stage}, ${rollout.done} of ${rollout.total}`);
    Object.assign(this.parts.progress, { max: Math.max(rollout.total, 1), value: rollout.done });
  }

  /** @param {WorkerView[]} workers */
  showTrouble(workers) {
    const down = workers.filter((w) => w.last_exit && (w.state === "backoff" || w.state === "failed" ||
      (w.failures > 0 && (w.state === "starting" || w.state === "exited"))));
    this.parts.trouble.hidden = down.length === 0;
    if (down.length === 0) return;
    const [{ slot, last_exit: exit, failures, retry_in_s: retry }] = down;
    const cause = [
      `Slot ${slot}${down.length > 1 ? ` and ${down.length - 1} more` : ""}: ${exitText(exit)}`,
      failures > 1 && `${failures} failures in a row`,
      retry !== null && `next try in ${spanText(Math.ceil(retry))}`,
    ];
    setText(this.parts.cause, cause.filter(Boolean).join("; "));
    setText(this.parts.lines, (exit.last_lines ?? []).join("\n"));
    setText(this.parts.hint, exit.hint ?? "");
  }

  /** @param {Service} service */
  showWorkers(service) {
    const { parts } = this;
    const urgent = (/** @type {WorkerView} */ w) => workerState(w) !== "ready" || diedLately(w);
    const rows = new Map();
    for (const worker of firstOf(service.workers, this.limit, urgent)) {
      const key = `${worker.slot} ${worker.pid}`;
      const row = this.rows.get(key) ?? element("tr", this.rows.size > 0 && worker.uptime_s < 2 ? "fresh" : "",
        ...COLUMNS.map(([, kind]) => element("td", kind)));
      COLUMNS.forEach(([, , content], index) =>
        (content === workerState ? setState : setText)(row.children[index], content(worker) ?? "–"));
      rows.set(key, row);
    }
    this.rows = rows;
    arrange(parts.rows, [...rows.values()]);
    parts.table.classList.toggle("reporting", reports(service));
    parts.scroller.hidden = !service.workers.some((worker) => worker.pid || worker.last_exit);
    parts.more.hidden = service.workers.length <= FIRST_WORKERS;
    const rest = service.workers.length - this.limit;
    setText(parts.more, rest > 0 ? `Show ${Math.min(rest, 250)} more of ${service.workers.length} workers` : "Show fewer");
  }
}

/** @type {Map<string, ServiceCard>} */
const cards = new Map();
let serviceLimit = FIRST_SERVICES;

/** @param {Service[]} services */
function showServices(services) {
  const filter = byId("filter");
  filter.hidden = services.length <= 6 && !filter.value;
  const matching = services.filter((service) => service.name.toLowerCase().includes(filter.value.trim().toLowerCase()));
  const shown = firstOf(matching, serviceLimit, (service) => !service.as_configured || service.workers.some(diedLately));
  for (const name of cards.keys()) if (!trends.has(name)) cards.delete(name);
  for (const service of shown) {
    if (!cards.has(service.name)) cards.set(service.name, new ServiceCard(service.name));
    cards.get(service.name).show(service);
  }
  arrange(byId("services"), shown.map((service) => cards.get(service.name).parts.root));
  byId("more-services").hidden = shown.length === matching.length;
  setText(byId("more-services"), `Show more of ${matching.length} services`);
}

