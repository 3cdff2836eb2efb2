// A service's charts, which share one stretch of time and one cursor. Only those on the screen are fetched and drawn.

const SNAP_PIXELS = 8;
const LISTED_MARKS = 8;
const FEW_POINTS = 200;

/** @type {Record<string, string>} */
const MARK_NAMES = { ...INCIDENTS, rollout_done: "deploy" };

/** @template {{ms?: number}} T @param {T[]} items @param {number} time @param {number} reach @returns {?T} */
function nearest(items, time, reach) {
  const distance = (/** @type {T} */ item) => Math.abs(item.ms - time);
  return items.reduce((best, item) => (distance(item) <= (best ? distance(best) : reach) ? item : best), null);
}

/** @param {PastEvent} mark @returns {HTMLElement} */
const markItem = (mark) => element("li", markTone(mark), momentLink(mark.service, mark.time),
  ` ${MARK_NAMES[mark.kind] ?? mark.kind}`, mark.count > 1 ? ` ×${mark.count}` : "");

/** The chosen range up to now; or around the chosen moment, if that is earlier. @returns {Query} */
function chosenPeriod() {
  const { ms } = RANGES[view.range];
  if (!view.at || view.at > Date.now() - ms) return { since: view.range };
  return { since: stampOf(Math.max(view.at - ms / 2, 0)), until: stampOf(view.at + ms / 2) };
}

/** A short history makes only a few points of a long range, so it is asked for again from its own start.
 * @param {Query} query */
async function fetchHistory(query) {
  const answer = await getJson("api/history", query);
  const { points, events } = answer;
  if (view.range === "1h" || points.length === 0 || points.length > FEW_POINTS) return answer;
  const start = Math.min(...[points[0], ...events].map(({ time }) => Date.parse(time)));
  return getJson("api/history", { ...query, since: stampOf(start) });
}

class ServiceHistory {
  /** @param {string} name @param {Parts} parts of its card */
  constructor(name, parts) {
    this.name = name;
    this.parts = parts;
    this.charts = CHARTS.map((kind) => new HistoryChart(kind));
    this.poller = new Poller(fetchHistory, (answer) => this.draw(answer),
      (why) => setText(parts.reading, `The history cannot be shown: ${why}.`));
    for (const chart of this.charts) {
      const { root, plot } = chart.parts;
      parts.charts.append(root);
      plot.onpointermove = (/** @type {MouseEvent} */ event) => chart.chart && this.point(...chart.timeAt(event));
      plot.onpointerleave = () => chart.chart && this.point(null, 0);
      plot.onclick = (/** @type {MouseEvent} */ event) => {
        if (!chart.chart) return;
        if (!this.timeline.cursor) this.point(...chart.timeAt(event)); // a finger leaves no cursor
        location.hash = addressOf({ service: name, at: Math.floor(this.timeline.cursor) });
        this.timeline.cursor = null;
      };
    }
  }

  /** @param {Service} service */
  show(service) {
    for (const { parts, kind } of this.charts) parts.root.hidden = !kind.applies(service);
    const { top, bottom } = this.parts.charts.getBoundingClientRect();
    if (!view.service && (bottom < -200 || top > innerHeight + 200)) return;
    const maxAge = view.range !== "1h" ? 30_000 : view.service ? 2000 : 5000;
    this.poller.refresh({ service: this.name, ...chosenPeriod() }, maxAge);
  }

  /** @param {{since: string, until: string, step_s: number, fault: ?string, points: Point[],
   *   events: PastEvent[]}} answer */
  draw(answer) {
    if (!this.parts.root.isConnected) return this.release();
    const timed = (/** @type {any[]} */ items) => items.map((item) => ({ ...item, ms: Date.parse(item.time) }));
    const [points, marks, to] = [timed(answer.points), timed(answer.events), Date.parse(answer.until)];
    // A history that is shorter than the range gets the whole width.
    const first = Math.min(points[0]?.ms ?? 0, marks[0]?.ms ?? to, view.at ?? to, to - 60e3);
    const from = Math.max(Date.parse(answer.since), first);
    /** @type {Timeline} */
    this.timeline = { from, to, step: answer.step_s * 1000, points, marks, cursor: this.timeline?.cursor };
    this.fault = answer.fault;
    for (const chart of this.charts) if (!chart.parts.root.hidden) chart.draw(this.timeline, Boolean(view.service));
    this.showReading();
    fill(this.parts.marks, marks.slice(-LISTED_MARKS).map(markItem));
  }

  /** Moves the cursor, onto a mark if one is near. @param {?number} time @param {number} msPerPixel */
  point(time, msPerPixel) {
    this.timeline.cursor = time && (nearest(this.timeline.marks, time, SNAP_PIXELS * msPerPixel)?.ms ?? time);
    for (const { chart } of this.charts) chart?.draw();
    this.showReading();
  }

  /** Gives the values at the cursor, or else at the chosen moment, or else the latest. */
  showReading() {
    const { points, marks, cursor, step, to } = this.timeline;
    const time = cursor ?? view.at;
    const point = nearest(points, time ?? to, Math.max(step, 30e3));
    for (const chart of this.charts) if (chart.chart) chart.showValues(point);
    const mark = nearest(marks, time, 0);
    const hint = this.fault ? `The history is not being saved: ${this.fault}.`
      : points.length === 0 ? "Nothing was recorded in this time." : "";
    setText(this.parts.reading, time ? [timeText(time), mark?.message].filter(Boolean).join(" – ") : hint);
  }

  /** Frees the canvases. The next `show` draws them afresh. */
  release() {
    for (const chart of this.charts) chart.release();
    this.poller.forget();
  }
}
