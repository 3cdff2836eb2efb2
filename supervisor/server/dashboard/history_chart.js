// One chart of a service's history, drawn by Chart.js.

/** @typedef {Record<string, any>} Point one of /api/history */
/** @typedef {{label?: string, colour: string, value: (point: Point) => ?number}} Curve */
/** `floor` is the least height of the scale, which keeps noise flat.
 * @typedef {{label: string, floor: number, text: (value: number) => string, curves: Curve[],
 *   applies: (service: Service) => boolean}} ChartKind */
/** What a service's charts share. Times are in milliseconds.
 * @typedef {{from: number, to: number, step: number, points: Point[], marks: (PastEvent & {ms: number})[],
 *   cursor: ?number}} Timeline */

/** @param {Service} service @returns {boolean} */
const servesHttp = (service) => Boolean(service.answers) || service.protocols.includes("http");

/** @param {string} member @returns {Curve["value"]} */
const perSecond = (member) => (point) =>
  (point[member] === null || !point.span_s ? null : point[member] / point.span_s);

/** @type {ChartKind[]} */
const CHARTS = [
  { label: "CPU", floor: 10, text: (percent) => `${numberText(percent)}%`, applies: () => true, curves: [
    { colour: "accent", value: (point) => point.cpu_percent },
    { label: "peak", colour: "faint", value: (point) => point.cpu_percent_max }] },
  { label: "Memory", floor: 1e6, text: sizeText, applies: () => true, curves: [
    { colour: "accent", value: (point) => point.rss_bytes }] },
  { label: "Queue", floor: 4, text: numberText, applies: (service) => service.listen.length > 0, curves: [
    { colour: "accent", value: (point) => point.queued }] },
  { label: "Requests", floor: 1, text: (rate) => `${numberText(rate)}/s`, applies: servesHttp, curves: [
    { colour: "accent", value: perSecond("requests") }] },
  { label: "5xx", floor: 0.1, text: (rate) => `${numberText(rate)}/s`, applies: servesHttp, curves: [
    { colour: "bad", value: perSecond("errors") }] },
  { label: "Latency", floor: 1, text: (ms) => `${numberText(ms)} ms`, applies: servesHttp, curves: [
    { colour: "accent", value: (point) => point.latency_p50_ms },
    { label: "p95", colour: "busy", value: (point) => point.latency_p95_ms },
    { label: "p99", colour: "faint", value: (point) => point.latency_p99_max_ms }] },
];

const TICK_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 7200, 10080, 14400];
const minuteFormat = new Intl.DateTimeFormat([], { timeStyle: "short", hourCycle: "h23" });

/** @param {string} name @returns {string} */
const colourOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** @param {PastEvent} mark @returns {string} */
const markTone = (mark) => ({ rollout_done: "good", rollback: "busy" })[mark.kind] ?? "bad";

/** Puts an axis's ticks on round local times. @param {any} axis */
function placeTimeTicks(axis) {
  const spanMinutes = (axis.max - axis.min) / 60e3;
  const step = 60e3 * (TICK_MINUTES.find((minutes) => 5 * minutes >= spanMinutes) ?? TICK_MINUTES.at(-1));
  const zone = new Date(axis.min).getTimezoneOffset() * 60e3;
  const first = Math.ceil((axis.min - zone) / step) * step + zone;
  axis.ticks = [];
  for (let value = first; value <= axis.max; value += step) axis.ticks.push({ value });
}

/** @param {number} time @param {number} _ @param {{value: number}[]} ticks @returns {string} */
function tickText(time, _, ticks) {
  // Ticks that are whole days apart fall an hour off midnight once the clocks have changed.
  if (ticks[1]?.value - ticks[0].value >= 86400e3) return dayFormat.format(time + 3600e3);
  return (time === new Date(time).setHours(0, 0) ? dayFormat : minuteFormat).format(time);
}

/** The curve's points, with a break wherever nothing was recorded.
 * @param {Curve} curve @param {Timeline} timeline @returns {{x: number, y: ?number}[]} */
function curveData(curve, { points, step }) {
  return points.flatMap((point, index) => {
    const unrecorded = index > 0 && point.ms - points[index - 1].ms > 2 * Math.max(step, 30e3);
    return [...(unrecorded ? [{ x: point.ms - 1, y: null }] : []), { x: point.ms, y: curve.value(point) }];
  });
}

class HistoryChart {
  /** @param {ChartKind} kind */
  constructor(kind) {
    this.kind = kind;
    this.parts = instantiate("chart");
    this.parts.label.textContent = kind.label;
    this.chart = null;
    /** @type {?Timeline} */
    this.timeline = null;
  }

  /** @param {Timeline} timeline @param {boolean} large whether it has axes, and every curve */
  draw(timeline, large) {
    const { kind } = this;
    this.timeline = timeline;
    this.curves = large ? kind.curves : kind.curves.slice(0, 1);
    const plugins = [{ id: "marks", afterDraw: () => this.drawMarks() }];
    this.chart ??= new Chart(this.parts.plot, { type: "line", plugins });
    this.chart.data.datasets = this.curves.map((curve, index) => {
      const data = curveData(curve, timeline);
      const isAlone = (/** @type {number} */ at) => (data[at - 1]?.y ?? data[at + 1]?.y ?? null) === null;
      const colour = colourOf(curve.colour);
      return { data, borderColor: colour, backgroundColor: `${colour}22`, borderWidth: index === 0 ? 1.5 : 1,
        fill: index === 0, pointRadius: data.map((_, at) => (isAlone(at) ? 1.5 : 0)) };
    });
    const grid = { color: colourOf("rule"), drawBorder: false, tickLength: 4 };
    const axis = { display: large, type: "linear", grid };
    const ticks = { color: colourOf("quiet"), font: { size: 11 }, maxRotation: 0 };
    this.chart.options = {
      animation: false, parsing: false, events: [], maintainAspectRatio: false,
      layout: { padding: { top: 8, left: 6, right: 6 } },
      plugins: { legend: { display: false }, tooltip: { enabled: false } },
      scales: {
        x: { ...axis, min: timeline.from, max: timeline.to, afterBuildTicks: placeTimeTicks,
          ticks: { ...ticks, callback: tickText } },
        y: { ...axis, min: 0, suggestedMax: kind.floor, ticks: { ...ticks, maxTicksLimit: 4, callback: kind.text },
          afterFit: (/** @type {any} */ scale) => (scale.width = large ? 64 : 0) }, // so that the charts line up
      },
    };
    this.chart.update();
    const values = timeline.points.map(kind.curves[0].value).filter((value) => value !== null);
    this.parts.plot.ariaLabel = `${kind.label}: ${values.length > 0
      ? `from ${kind.text(Math.min(...values))} to ${kind.text(Math.max(...values))}` : "nothing was recorded"}`;
  }

  drawMarks() {
    const { ctx: pen, chartArea: area, scales } = this.chart ?? {};
    if (!scales?.x) return;
    const { marks, cursor, from, to } = this.timeline;
    const rule = (/** @type {number} */ time, /** @type {string} */ colour, /** @type {number} */ opacity) => {
      Object.assign(pen, { fillStyle: colour, globalAlpha: opacity });
      pen.fillRect(scales.x.getPixelForValue(time) - 0.5, area.top, 1, area.bottom - area.top);
      pen.globalAlpha = 1;
    };
    pen.save();
    for (const mark of marks) {
      rule(mark.ms, colourOf(markTone(mark)), marks.length > 20 ? 0.12 : 0.45);
      // A deploy is a square and trouble is a triangle, for those who cannot tell the colours apart.
      const shape = mark.kind === "rollout_done" ? "h-3v-6h6v6z" : "l-4-7h8z";
      pen.fill(new Path2D(`M${scales.x.getPixelForValue(mark.ms)} ${area.top}${shape}`));
    }
    if (view.at >= from && view.at <= to) rule(view.at, colourOf("text"), 1);
    if (cursor) rule(cursor, colourOf("quiet"), 0.7);
    pen.restore();
  }

  /** Puts a point's values in the caption. @param {?Point} point */
  showValues(point) {
    fill(this.parts.value, this.curves.map(({ label, colour, value }) => {
      const text = point && value(point) !== null ? this.kind.text(value(point)) : "–";
      return label ? element("small", colour, `${label} ${text}`) : element("strong", "", text);
    }));
  }

  /** The time at the pointer, and how much time a pixel covers.
   * @param {MouseEvent} event @returns {[number, number]} */
  timeAt(event) {
    const { from, to } = this.timeline;
    const scale = this.chart.scales.x;
    return [Math.min(Math.max(scale.getValueForPixel(event.offsetX), from), to), (to - from) / scale.width];
  }

  release() {
    this.chart?.destroy();
    this.chart = null;
  }
}
