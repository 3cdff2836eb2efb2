// A service's table of workers. A long one shows its start, with whichever are in trouble first.

const FIRST_WORKERS = 12;
const MORE_WORKERS = 250;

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

class WorkerTable {
  /** @param {Parts} parts of its card */
  constructor(parts) {
    this.parts = parts;
    this.limit = FIRST_WORKERS;
    /** @type {Map<string, HTMLElement>} */
    this.rows = new Map();
    parts.headings.append(...COLUMNS.map(([heading, kind]) => element("th", kind, heading)));
    parts.more.onclick = () => {
      this.limit = this.limit < this.count ? this.limit + MORE_WORKERS : FIRST_WORKERS;
      redraw();
    };
  }

  /** @param {WorkerView[]} workers */
  show(workers) {
    const { parts } = this;
    this.count = workers.length;
    const rest = workers.length - this.limit;
    const urgent = (/** @type {WorkerView} */ w) => workerState(w) !== "ready" || diedLately(w);
    const rows = new Map();
    for (const worker of rest > 0 ? urgentFirst(workers, urgent).slice(0, this.limit) : workers) {
      const key = `${worker.slot} ${worker.pid}`;
      const row = this.rows.get(key) ?? element("tr", this.rows.size > 0 && worker.uptime_s < 2 ? "fresh" : "",
        ...COLUMNS.map(([heading, kind]) => cell(heading, kind)));
      COLUMNS.forEach(([, , content], index) => {
        if (content === workerState) setState(row.children[index], workerState(worker), isStale() ? "idle" : undefined);
        else setText(row.children[index], content(worker) ?? "");
      });
      rows.set(key, row);
    }
    this.rows = rows;
    arrange(parts.rows, [...rows.values()]);
    parts.table.classList.toggle("reporting", workers.some((worker) => worker.figures));
    parts.table.hidden = !workers.some((worker) => worker.pid || worker.last_exit);
    parts.more.hidden = workers.length <= FIRST_WORKERS;
    const more = `Show ${Math.min(rest, MORE_WORKERS)} more of ${workers.length} workers`;
    setText(parts.more, rest > 0 ? more : "Show fewer");
  }
}
