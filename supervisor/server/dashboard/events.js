// The list of events, from the history. It follows the newest while it is scrolled to the top.

const EVENTS_AFTER_MOMENT_MS = 60_000;

/** @param {PastEvent} event @returns {HTMLElement} */
function eventItem({ time, service, level, message }) {
  const item = element("li", { error: "bad", warning: "busy" }[level] ?? "",
    momentLink(view.service, time), element("span", "", element("b", "", service || "kume"), ` ${message}`));
  item.dataset.time = time;
  return item;
}

class EventList {
  constructor() {
    this.list = byId("events");
    this.news = "";
    this.newsAt = 0;
    this.fresh = true; // nothing has been shown for the present query
    this.poller = new Poller((query) => this.ask(query), (answer) => this.show(answer), (why) => this.showFailure(why));
    afterTyping(byId("event-search"), () => this.reset());
    byId("event-level").onchange = () => this.reset();
    byId("older-events").onclick = () => this.addOlder().catch((failure) => this.showFailure(failureText(failure)));
  }

  reset() {
    this.fresh = true;
    this.poller.forget();
  }

  /** @returns {Query} */
  query() {
    const until = view.at && stampOf(view.at + EVENTS_AFTER_MOMENT_MS);
    const search = byId("event-search").value.trim();
    return { service: view.service, level: byId("event-level").value, search, until };
  }

  /** Looks more often just after the supervisor has had an event, which reaches the history a little later.
   * @param {Status["supervisor"]} supervisor */
  refresh({ pid, upgrades, events, state }) {
    const news = [pid, upgrades, events, state].join();
    if (news !== this.news) Object.assign(this, { news, newsAt: performance.now() });
    if (!this.fresh && (view.at || this.list.parentElement.scrollTop > 0)) return;
    this.poller.refresh(this.query(), performance.now() - this.newsAt < 3000 ? 500 : 5000);
  }

  /** So many events may follow a moment that they fill a page. It then ends at the moment. @param {Query} query */
  async ask(query) {
    const answer = await getJson("api/history/events", query);
    const missed = view.at && answer.more && Date.parse(answer.events[0].time) >= view.at;
    return missed ? getJson("api/history/events", { ...query, until: stampOf(view.at + 1) }) : answer;
  }

  /** @param {{more: boolean, events: PastEvent[]}} answer */
  show({ more, events }) {
    const scroller = this.list.parentElement;
    if (!this.fresh && scroller.scrollTop > 0) return;
    this.fresh = false;
    fill(this.list, events.reverse().map(eventItem));
    this.showEnd(more);
    // The last events up to the moment. Several may share its millisecond.
    const times = events.map((event) => Date.parse(event.time));
    const last = view.at && times.find((time) => time <= view.at);
    const chosen = [...this.list.children].filter((_, index) => times[index] === last);
    for (const item of chosen) item.classList.add("chosen");
    scroller.scrollTop = chosen.length > 0 ? chosen[0].offsetTop - scroller.clientHeight / 3 : 0;
  }

  async addOlder() {
    const oldest = this.list.lastElementChild;
    const { more, events } = await getJson("api/history/events", { ...this.query(), until: oldest.dataset.time });
    if (oldest !== this.list.lastElementChild) return;
    this.list.append(...events.reverse().map(eventItem));
    this.showEnd(more);
  }

  /** @param {boolean} more */
  showEnd(more) {
    const { level, search } = this.query();
    const count = this.list.childElementCount;
    const none = level || search ? "No event matches." : "There are no events.";
    byId("older-events").hidden = !more;
    setText(byId("events-note"), count === 0 ? none : more ? `The last ${count} events. There are older ones.` : "");
  }

  /** @param {string} why */
  showFailure(why) {
    setText(byId("events-note"), `The events cannot be read: ${why}.`);
  }
}
