// The log. It is either live, and follows the newest lines, or held, and changes only when the reader asks for more.

const LIVE_LINES = 500;
const PAGE_LINES = 200;
const LONGEST_LINE = 4000;

/** @typedef {{time: ?string, service: string, slot: ?number, stream: ?string, text: string}} LogEntry */

/** @param {LogEntry} entry @returns {HTMLElement} */
function logLine({ time, service, slot, stream, text }) {
  const source = `${time ? `${timeText(time)} ` : ""}${service || "kume"}${slot === null ? "" : `.${slot}`} `;
  const line = element("div", stream === "err" || stream === "kume" ? "busy" : "", element("span", "source", source),
    element("bdi", "", ...colouredText(text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE)}…` : text)));
  if (time) line.dataset.time = time;
  return line;
}

/** A regular expression for the words as typed, in either case. @param {string} words @returns {string} */
function searchPattern(words) {
  return [...words].map((letter) => {
    const forms = new Set([letter, letter.toLowerCase(), letter.toUpperCase()]);
    return forms.size > 1 ? `(${[...forms].join("|")})` : letter.replace(/[\\^$.|?*+()[{]/, "\\$&");
  }).join("");
}

class LogView {
  constructor() {
    const log = (this.log = byId("log"));
    this.live = true;
    /** Aborted when the lines that are being read are no longer wanted. @type {?AbortController} */
    this.reading = null;
    this.pinnedAt = 0; // where the last live lines left the scroll position
    this.offered = "";
    afterTyping(byId("log-search"), () => this.reset());
    byId("log-service").onchange = byId("log-stream").onchange = () => this.reset();
    byId("older-lines").onclick = () => {
      this.setLive(false);
      log.scrollTop = 0;
      this.read(() => this.addOlder());
    };
    byId("newer-lines").onclick = () => {
      log.scrollTop = log.scrollHeight;
      this.read(() => this.addNewer());
    };
    byId("to-live").onclick = () => this.goLive();
    log.onkeydown = (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "End") return;
      event.preventDefault();
      this.goLive();
    };
    log.onscroll = () => {
      if (this.live && this.isScrolledBack()) this.setLive(false);
      if (this.live || this.reading) return;
      if (log.scrollTop === 0) this.read(() => this.addOlder());
      else if (this.isAtEnd()) this.read(() => this.addNewer());
    };
    document.addEventListener("visibilitychange", () => this.live && this.stopReading());
  }

  isAtEnd() {
    return this.log.scrollHeight - this.log.scrollTop - this.log.clientHeight < 2;
  }

  isScrolledBack() {
    return this.log.scrollTop < this.pinnedAt && !this.isAtEnd();
  }

  stopReading() {
    this.reading?.abort();
    this.reading = null;
  }

  /** @param {boolean} live */
  setLive(live) {
    this.stopReading();
    this.live = live;
    this.pinnedAt = 0;
    setState(byId("log-mode"), live ? "live" : "held", live ? "good" : "busy");
    byId("newer-lines").disabled = byId("to-live").disabled = live;
  }

  goLive() {
    if (view.at) location.hash = addressOf({ at: null });
    else this.reset();
  }

  /** Starts afresh, at the chosen moment or else live. */
  reset() {
    this.setLive(!view.at);
    this.log.replaceChildren();
    this.note("");
    this.resume();
  }

  /** Starts what should be running and is not: after a hidden tab, a lost connection or a reset. */
  resume() {
    if (this.reading || !token.get() || document.hidden || !this.offered) return;
    if (this.live) this.read(() => this.follow());
    else if (view.at && !this.log.firstChild) this.read(() => this.showMoment());
  }

  /** @param {string} name */
  choose(name) {
    byId("log-service").value = name;
    this.log.focus();
    this.reset();
  }

  /** @param {Service[]} services */
  offer(services) {
    const select = byId("log-service");
    const names = view.service ? [view.service] : ["", ...services.map((service) => service.name)];
    if (this.offered === JSON.stringify(names)) return this.resume();
    // Following a great many logs at once is work for the supervisor, so that has to be asked for.
    const before = select.length > 1 ? select.value : null;
    const chosen = names.includes(before) ? before : names[names.length > FIRST_SERVICES + 1 ? 1 : 0];
    this.offered = JSON.stringify(names);
    select.replaceChildren(...names.map((name) => new Option(name || "All services", name, false, name === chosen)));
    select.hidden = Boolean(view.service);
    if (chosen !== before) this.reset();
  }

  /** @returns {Query} */
  query() {
    const grep = searchPattern(byId("log-search").value);
    return { service: byId("log-service").value, stream: byId("log-stream").value, grep, raw: 1 };
  }

  /** @param {string} text */
  note(text) {
    setText(byId("log-note"), text);
  }

  noteIfEmpty() {
    const { grep, stream } = this.query();
    this.note(this.log.firstChild ? "" : grep || stream ? "No line matches." : "Nothing has been logged.");
  }

  /** Does one piece of reading, in place of any other. @param {() => Promise<void>} work */
  async read(work) {
    this.stopReading();
    const reading = (this.reading = new AbortController());
    try {
      await work();
    } catch (failure) {
      if (reading.signal.aborted) return;
      this.note(`The log cannot be read: ${failureText(failure)}.`);
      await sleep(1000); // before `resume` tries again
    }
    if (this.reading === reading) this.reading = null;
  }

  async follow() {
    const { log, reading: { signal } } = this;
    const response = await call("api/logs", { ...this.query(), follow: 1, lines: LIVE_LINES }, { signal });
    if (this.isScrolledBack()) return this.setLive(false);
    log.replaceChildren();
    this.pinnedAt = 0;
    this.noteIfEmpty();
    let backlog = 0;
    for await (const lines of batches(response)) {
      if (signal.aborted) return;
      const selecting = !getSelection().isCollapsed && log.contains(getSelection().anchorNode);
      if (selecting || this.isScrolledBack()) return this.setLive(false);
      log.append(...lines.slice(-LIVE_LINES).map((line) => logLine(JSON.parse(line))));
      while (log.childElementCount > LIVE_LINES) log.firstChild.remove();
      log.scrollTop = log.scrollHeight;
      this.pinnedAt = log.scrollTop;
      this.noteIfEmpty();
      await sleep(100); // a flood must leave the page time to answer
      // Rather than fall ever further behind a flood, start again from its end.
      backlog = lines.length > 50 ? backlog + lines.length : 0;
      if (backlog > 3 * LIVE_LINES) return;
    }
  }

  /** Throws if the lines are no longer wanted when they come.
   * @param {Query} query @param {number} [limit] @returns {Promise<HTMLElement[]>} */
  async fetchLines(query, limit) {
    const { signal } = this.reading;
    const entries = await getLines("api/logs", { ...this.query(), ...query }, limit);
    signal.throwIfAborted();
    return entries.filter((entry) => entry.time).map(logLine);
  }

  async showMoment() {
    const before = await this.fetchLines({ until: stampOf(view.at + 1), lines: PAGE_LINES });
    const after = await this.fetchLines({ since: stampOf(view.at + 1).replace("Z", "001Z"), lines: "all" }, PAGE_LINES);
    const marker = element("div", "chosen", timeText(view.at));
    this.log.replaceChildren(...before, ...after);
    this.noteIfEmpty();
    if (before.length === 0 && after.length > 0) this.note("The log has no line from before this moment.");
    this.log.insertBefore(marker, after[0] ?? null);
    this.log.scrollTop = marker.offsetTop - (2 * this.log.clientHeight) / 3;
  }

  /** The time of the first or last line, and how many lines share it. A request from that time gives those again.
   * @param {0 | -1} end @returns {[?string, number]} */
  edge(end) {
    const times = [...this.log.querySelectorAll("[data-time]")].map((line) => line.dataset.time);
    return [times.at(end), times.filter((time) => time === times.at(end)).length];
  }

  async addOlder() {
    const { log } = this;
    const [until, known] = this.edge(0);
    if (!until && log.querySelector("bdi")) return this.note("A raw log has no times, so only its end can be shown.");
    const lines = until ? (await this.fetchLines({ until, lines: PAGE_LINES + known })).slice(0, -known) : [];
    const fromEnd = log.scrollHeight - log.scrollTop;
    log.prepend(...lines);
    log.scrollTop = log.scrollHeight - fromEnd;
    this.note(lines.length === 0 ? "There are no older lines." : "");
  }

  async addNewer() {
    const [since, known] = this.edge(-1);
    const lines = since ? (await this.fetchLines({ since, lines: "all" }, PAGE_LINES + known)).slice(known) : [];
    if (lines.length < PAGE_LINES && !view.at) return this.reset();
    this.log.append(...lines);
    if (since) this.note(lines.length === 0 ? "There are no newer lines." : "");
  }
}
