// Talking to the supervisor. docs/reference/api.md describes what it sends.

/** @typedef {{code: ?number, reason: string, ago_s: number, last_lines?: string[], hint?: string}} Exit */
/** @typedef {{requests: number, connections: number, loop_lag_ms: number, busy_ms: number,
 *   pool_queue: number}} Figures */
/** @typedef {{slot: number, pid: ?number, state: string, generation: number, restarts: number, failures: number,
 *   uptime_s: number, cpu_percent: number, rss_bytes: number, retry_in_s: ?number, blocked: boolean,
 *   last_exit: ?Exit, figures: ?Figures, exposed: boolean}} WorkerView */
/** @typedef {{name: string, state: string, note: string, listen: string[], protocols: string[], queued: number,
 *   as_configured: boolean, configured: number, wanted: number, stopped_by_command: boolean, oneshot: boolean,
 *   generation: number, next_run: ?string, dropped_lines: number, answers: ?{total: number, errors: number},
 *   release: ?{dir: string, name: string, commit: string, probation_s: ?number},
 *   rollout: ?{stage: string, generation: number, done: number, total: number}, workers: WorkerView[]}} Service */
/** @typedef {{supervisor: {pid: number, version: string, uptime_s: number, state: string, last_seen: ?string,
 *   upgrades: number, events: number}, services: Service[]}} Status */
/** @typedef {{time: string, service: string, level: string, kind: string, message: string,
 *   count?: number}} PastEvent */
/** @typedef {Record<string, string | number | null | undefined>} Query */

const PATIENCE_MS = 10_000;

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

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} failure @returns {string} */
const failureText = (failure) => (failure instanceof Refusal ? failure.message : "there was no answer");

/** Leaves out the empty members. @param {Query} query @returns {URLSearchParams} */
const parametersOf = (query) =>
  new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));

/** A header holds bytes, and no control characters. @param {string} text @returns {string} */
const headerValue = (text) => String.fromCharCode(...new TextEncoder().encode(text.replace(/\p{Cc}/gu, "")));

// @ts-ignore: TypeScript 4.8 does not know this method yet.
const timeLimit = () => AbortSignal.timeout(PATIENCE_MS);

/** @param {string} path @param {Query} query @param {RequestInit} options @returns {Promise<Response>} */
async function call(path, query = {}, options = { signal: timeLimit() }) {
  const headers = new Headers({ Accept: "application/x-ndjson" });
  if (token.get()) headers.set("Authorization", `Bearer ${headerValue(token.get())}`);
  const response = await fetch(`${path}?${parametersOf(query)}`, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({})); // a reverse proxy's refusal is not JSON
  throw new Refusal(response.status, body.error ?? `the answer was HTTP ${response.status}`);
}

/** @param {string} path @param {Query} [query] @returns {Promise<any>} */
const getJson = async (path, query) => (await call(path, query)).json();

/** The lines of an answer, in batches as they arrive. Leaving the loop closes the connection.
 * @param {Response} response @returns {AsyncGenerator<string[]>} */
async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = chunk.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      yield lines;
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** The first objects of an answer in JSON lines.
 * @param {string} path @param {Query} query @returns {Promise<any[]>} */
async function getLines(path, query, limit = Infinity) {
  let found = [];
  for await (const lines of batches(await call(path, query))) {
    found = found.concat(lines);
    if (found.length >= limit) break;
  }
  return found.slice(0, limit).map((line) => JSON.parse(line));
}

/** Keeps the answer to one changing question fresh, with one request at a time. */
class Poller {
  /** @param {(query: Query) => Promise<any>} ask
   * @param {(answer: any) => void} show @param {(why: string) => void} showFailure */
  constructor(ask, show, showFailure) {
    this.handlers = { ask, show, showFailure };
    this.wanted = "";
    this.asked = "";
    this.askedAt = 0;
    this.busy = false;
  }

  /** Drops the answer that is on its way, and makes the next `refresh` ask. */
  forget() {
    this.wanted = this.asked = "";
  }

  /** Asks if the query is new, or if the answer is too old. @param {Query} query @param {number} maxAgeMs */
  async refresh(query, maxAgeMs) {
    const key = (this.wanted = JSON.stringify([query, token.get()]));
    if (this.busy || (key === this.asked && performance.now() - this.askedAt < maxAgeMs)) return;
    this.busy = true;
    const { ask, show, showFailure } = this.handlers;
    const deliver = await ask(query).then((answer) => () => show(answer), (why) => () => showFailure(failureText(why)));
    Object.assign(this, { busy: false, asked: key === this.wanted ? key : "", askedAt: performance.now() });
    if (key === this.wanted) keepStill(deliver);
  }
}
