// Talking to the supervisor. docs/api.md describes what it sends.

/** @typedef {{reason: string, ago_s: number, last_lines?: string[], hint?: string}} Exit */
/** @typedef {{requests: number, connections: number, loop_lag_ms: number, busy_ms: number, pool_queue: number}} Figures */
/** @typedef {{slot: number, pid: ?number, state: string, generation: number, restarts: number, failures: number,
 *   uptime_s: number, cpu_percent: number, rss_bytes: number, retry_in_s: ?number, blocked: boolean,
 *   last_exit: ?Exit, figures: ?Figures, exposed: boolean}} WorkerView */
/** @typedef {{name: string, state: string, note: string, listen: string[], queued: number, as_configured: boolean,
 *   configured: number, wanted: number, stopped_by_command: boolean, next_run: ?string, dropped_lines: number,
 *   proxy: ?{requests: number, errors: number, latency_ms: number},
 *   rollout: ?{stage: string, generation: number, done: number, total: number}, workers: WorkerView[]}} Service */
/** @typedef {{supervisor: {pid: number, version: string, uptime_s: number, state: string, upgrades: number,
 *   events: number}, services: Service[]}} Status */

// The token is kept for this tab alone, and is never a cookie, which other sites' requests would carry too.
const token = {
  /** @returns {?string} */
  get: () => sessionStorage.getItem("token"),
  /** @param {?string} value */
  set(value) {
    if (value) sessionStorage.setItem("token", value);
    else sessionStorage.removeItem("token");
    document.body.classList.toggle("signed-in", Boolean(value));
  },
};

function takeTokenFromLink() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  token.set(given ?? token.get());
  if (given) history.replaceState(null, "", location.pathname);
}

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} target @param {RequestInit} options @returns {Promise<Response>} */
async function call(target, options) {
  const headers = new Headers({ Accept: "application/x-ndjson" });
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  const response = await fetch(target, { ...options, headers });
  if (!response.ok) throw new Refusal(response.status, (await response.json()).error);
  return response;
}

/** The lines of an answer, in batches as they arrive.
 * @param {Response} response @returns {AsyncGenerator<string[]>} */
async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield lines;
  }
}

/** Gives a command, and tells `show` of its progress and its outcome.
 * @param {string} verb @param {object} fields @param {(text: string, tone: string, lines?: string[]) => void} show */
async function command(verb, fields, show) {
  try {
    for await (const lines of batches(await call(`api/${verb}`, { method: "POST", body: JSON.stringify(fields) }))) {
      for (const item of lines.map((line) => JSON.parse(line))) {
        if ("progress" in item) {
          show(item.progress, "busy");
          continue;
        }
        return show(item.message || "Done", item.status === 0 ? "good" : "bad", item.last_lines);
      }
    }
  } catch (failure) {
    if (failure instanceof Refusal) return show(failure.message, "bad");
  }
  show("Lost the supervisor before the command ended.", "bad");
}

