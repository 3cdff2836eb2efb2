// A service's commands. It takes one at a time, except that Stop is never held back.

// A browser opens only six connections to a server, and each command that is followed holds one. So the page
// follows the newest few. The others go on without it, and the service's state shows when they have ended.
const MOST_FOLLOWED = 2;
const SUCCESS_SHOWN_MS = 8000;

/** @type {Set<AbortController>} the oldest comes first */
const followed = new Set();

/** @typedef {{phase: "followed" | "unfollowed" | "succeeded" | "failed", text: string, lines?: string[]}} Report */

/** Gives a command, and resolves to its outcome. @param {string} verb @param {object} fields
 * @param {(text: string) => void} showProgress @returns {Promise<Report>} */
async function command(verb, fields, showProgress) {
  const following = new AbortController();
  try {
    const request = { method: "POST", body: JSON.stringify(fields), signal: following.signal };
    const response = await call(`api/${verb}`, {}, request);
    followed.add(following);
    for (const older of [...followed].slice(0, -MOST_FOLLOWED)) older.abort();
    for await (const lines of batches(response)) {
      for (const { progress, status, message, last_lines: output } of lines.map((line) => JSON.parse(line))) {
        if (progress !== undefined) showProgress(progress);
        else return { phase: status === 0 ? "succeeded" : "failed", text: message || "Done", lines: output };
      }
    }
  } catch (failure) {
    if (failure instanceof Refusal) return { phase: "failed", text: failure.message };
  } finally {
    followed.delete(following);
  }
  return following.signal.aborted
    ? { phase: "unfollowed", text: `The ${verb} goes on. The events will have its outcome.` }
    : { phase: "failed", text: "The connection was lost before the command ended. The events say what became of it." };
}

/** @param {string} question @param {string} answer the label for yes @returns {Promise<boolean>} */
function confirmed(question, answer) {
  const dialog = byId("confirm");
  setText(byId("question"), question);
  setText(byId("yes"), answer);
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** What a command that succeeds would change. @param {Service} service @returns {string} */
const settingsOf = (service) =>
  [service.generation, service.wanted, service.release?.dir, service.as_configured].join();

/** @param {Service} service @returns {boolean} */
const isChanging = ({ rollout, state, oneshot }) =>
  Boolean(rollout) || ["starting", "stopping", "waiting"].includes(state) || (oneshot && state === "running");

class ServiceCommands {
  /** @param {Parts} parts of its card */
  constructor(parts) {
    this.parts = parts;
    /** The last command. `settings` are the service's, as last seen before that command had succeeded.
     * @type {?{verb: string, settings: string, report?: Report, reportedAt?: number}} */
    this.last = null;
    const onClick = (/** @type {HTMLElement} */ button, /** @type {() => void} */ act) => {
      button.onclick = (event) => {
        if (button === parts.scale && !parts.scaler.checkValidity()) return; // the browser says what is wrong
        event.preventDefault();
        if (button.ariaDisabled !== "true") act();
      };
    };
    onClick(parts.restart, () => this.give("restart"));
    onClick(parts.start, () => this.give("start"));
    onClick(parts.stop, async () => {
      if (await confirmed(`Stop every worker of ${this.service.name}?`, "Stop")) this.give("stop");
    });
    onClick(parts.rollback, async () => {
      if (await confirmed(rollbackQuestion(this.service), "Roll back")) this.give("rollback");
    });
    onClick(parts.scale, async () => {
      const workers = parts.count.valueAsNumber;
      const question = `Scale ${this.service.name} to no workers?`;
      if (workers > 0 || (await confirmed(question, "Scale"))) this.give("scale", { workers });
    });
    parts.dismiss.onclick = () => {
      this.last = null;
      redraw();
    };
  }

  /** @param {string} verb @param {object} [fields] */
  async give(verb, fields = {}) {
    const { name } = this.service;
    const given = (this.last = { verb, settings: settingsOf(this.service) });
    const tell = (/** @type {Report} */ report) => {
      Object.assign(given, { report, reportedAt: performance.now() });
      redraw();
    };
    tell({ phase: "followed", text: `Asked to ${verb === "rollback" ? "roll back" : verb} ${name}…` });
    tell(await command(verb, { services: [name], ...fields }, (text) => tell({ phase: "followed", text })));
  }

  /** Whether what has happened since has made the last report out of date.
   * @param {Service} service @returns {boolean} */
  isOutdated(service) {
    const { report: { phase }, reportedAt, settings } = this.last;
    if (phase === "followed" || latest.askedAt < reportedAt) return false;
    if (phase === "succeeded") return latest.askedAt > reportedAt + SUCCESS_SHOWN_MS;
    if (isChanging(service)) return false;
    if (!service.as_configured) this.last.settings = settingsOf(service);
    return phase === "unfollowed" || (service.as_configured && settingsOf(service) !== settings);
  }

  /** @param {Service} service */
  show(service) {
    const { parts } = this;
    if (service.wanted !== this.service?.wanted) parts.count.value = service.wanted;
    this.service = service;
    if (this.last && this.isOutdated(service)) this.last = null;
    const report = this.last?.report;
    const busy = report?.phase === "followed" || report?.phase === "unfollowed";
    // A button that cannot be used keeps its place and the focus.
    const offer = (/** @type {HTMLElement} */ button, /** @type {boolean} */ usable) => {
      button.ariaDisabled = String(!usable || isStale());
    };
    for (const button of [parts.scale, parts.restart, parts.rollback]) offer(button, !busy);
    offer(parts.start, !busy && ["stopped", "done", "failed", "scheduled"].includes(service.state));
    offer(parts.stop, busy ? this.last.verb !== "stop" : !["stopped", "done"].includes(service.state));
    if (service.release?.name) parts.rollback.hidden = false;
    parts.outcome.hidden = !report;
    if (!report) return;
    parts.outcome.className = `callout ${busy ? "busy" : report.phase === "failed" ? "bad" : "good"}`;
    parts.dismiss.hidden = report.phase !== "failed";
    setText(parts.said, report.text);
    fill(parts.output, colouredText((report.lines ?? []).join("\n")));
  }
}
