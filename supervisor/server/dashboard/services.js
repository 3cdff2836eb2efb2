// A card for each service, with those in trouble first.

const FIRST_SERVICES = 20;

class ServiceCard {
  /** @param {string} name */
  constructor(name) {
    const parts = (this.parts = instantiate("service"));
    this.commands = new ServiceCommands(parts);
    this.history = new ServiceHistory(name, parts);
    this.workers = new WorkerTable(parts);
    parts.root.setAttribute("aria-label", name);
    parts.log.onclick = () => logView.choose(name);
  }

  /** @param {Service} service @param {string} [tone] of its problem, if it has one */
  show(service, tone) {
    const { parts } = this;
    fill(parts.name, [serviceLink(service.name)]);
    setState(parts.state, isStale() ? `was ${service.state}` : service.state, isStale() ? "idle" : tone);
    const ready = `${readySlots(service)} of ${service.wanted} ready`;
    const count = service.next_run ? `next run ${timeText(service.next_run)}` : ready;
    setText(parts.facts, [count, ...service.listen, releaseText(service)].filter(Boolean).join(" · "));
    const notes = [
      service.stopped_by_command && "stopped by command",
      service.wanted !== service.configured && `scaled to ${service.wanted} (the file says ${service.configured})`,
      service.dropped_lines > 0 && `${counted(service.dropped_lines, "log line")} dropped`,
      service.note,
      errorRateText(service),
      service.workers.some((worker) => worker.exposed) && "other machines can reach its workers' own ports",
    ];
    setText(parts.note, notes.filter(Boolean).join("; "));
    this.showRollout(service.rollout);
    this.showFailures(failingWorkers(service));
    this.commands.show(service);
    this.workers.show(service.workers);
  }

  /** @param {Service["rollout"]} rollout */
  showRollout(rollout) {
    this.parts.rollout.hidden = !rollout;
    if (!rollout) return;
    const stage = rollout.stage.replace("_", " ");
    setText(this.parts.stage, `Generation ${rollout.generation}: ${stage}, ${rollout.done} of ${rollout.total}`);
    Object.assign(this.parts.progress, { max: Math.max(rollout.total, 1), value: rollout.done });
  }

  /** @param {WorkerView[]} failing */
  showFailures(failing) {
    this.parts.trouble.hidden = failing.length === 0;
    if (failing.length === 0) return;
    const [{ slot, last_exit: exit, failures, retry_in_s: retry }] = failing;
    const cause = [
      `Worker ${slot}${failing.length > 1 ? ` and ${failing.length - 1} more` : ""}: ${exitText(exit)}`,
      failures > 1 && `${failures} failures in a row`,
      retry !== null && `next try in ${spanText(Math.ceil(retry))}`,
    ];
    setText(this.parts.cause, cause.filter(Boolean).join("; "));
    fill(this.parts.lines, colouredText((exit.last_lines ?? []).join("\n")));
    setText(this.parts.hint, exit.hint ?? "");
  }
}

class ServiceList {
  constructor() {
    /** @type {Map<string, ServiceCard>} */
    this.cards = new Map();
    /** @type {string[]} the names, as they were last put in order */
    this.order = [];
    this.limit = FIRST_SERVICES;
    byId("filter").oninput = () => {
      releaseCard();
      redraw();
    };
    byId("more-services").onclick = () => {
      this.limit += 50;
      redraw();
    };
  }

  /** Those in trouble come first; but while a card is in use, the order stays.
   * @param {Service[]} services @param {Problem[]} problems @returns {Service[]} */
  inOrder(services, problems) {
    const byName = new Map(services.map((service) => [service.name, service]));
    const first = cardInUse() ? this.order : problems.map((problem) => problem.service.name);
    const rest = urgentFirst(services, (service) => service.workers.some(diedLately)).map((service) => service.name);
    this.order = [...new Set([...first, ...rest])].filter((name) => byName.has(name));
    return this.order.map((name) => byName.get(name));
  }

  /** @param {Service[]} services @param {Problem[]} problems */
  show(services, problems) {
    const filter = byId("filter");
    const words = filter.value.trim();
    filter.hidden = Boolean(view.service) || (services.length <= 6 && !words);
    const matching = this.inOrder(services, problems).filter(({ name }) =>
      (view.service ? name === view.service : name.toLowerCase().includes(words.toLowerCase())));
    const shown = matching.slice(0, this.limit);
    for (const { name } of shown) if (!this.cards.has(name)) this.cards.set(name, new ServiceCard(name));
    arrange(byId("services"), shown.map(({ name }) => this.cards.get(name).parts.root));
    const tones = new Map(problems.map(({ service, tone }) => [service, tone]));
    for (const service of shown) this.cards.get(service.name).show(service, tones.get(service));
    // Apart, since each measures its place, and one layout then serves them all.
    for (const service of shown) this.cards.get(service.name).history.show(service);
    for (const card of this.cards.values()) if (!card.parts.root.isConnected) card.history.release();

    const absence = view.service ? `There is no service “${view.service}” now.`
      : words ? `No service has “${words}” in its name.` : "There are no services.";
    setText(byId("no-services"), shown.length === 0 ? absence : "");
    byId("more-services").hidden = shown.length === matching.length;
    setText(byId("more-services"), `Show more of ${matching.length} services`);
  }

  /** For a change of the view or of the colours. */
  redrawCharts() {
    for (const card of this.cards.values()) card.history.poller.forget();
  }
}
