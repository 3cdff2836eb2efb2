// Each service's last minute, as seen by this page.

const CHART_SPAN_MS = 60_000;

/** @typedef {{time: number, cpu: number, memory: number, queue: number, rate: number}} Sample */
/** @typedef {{samples: Sample[], requests: Map<?number, number>}} Trend */

/** `floor` is the least height of the scale, which keeps noise flat.
 * @type {{key: keyof Sample, label: string, floor: number, text: (value: number) => string,
 *   applies: (service: Service) => boolean}[]} */
const CHARTS = [
  { key: "cpu", label: "CPU", floor: 20, text: percentText, applies: () => true },
  { key: "memory", label: "Memory", floor: 1e6, text: sizeText, applies: () => true },
  { key: "queue", label: "Listener queue", floor: 5, text: String, applies: (service) => service.listen.length > 0 },
  { key: "rate", label: "Requests", floor: 5, text: (rate) => `${Math.round(rate)}/s`, applies: (service) => reports(service) },
];

/** @param {Service} service @returns {boolean} */
const reports = (service) => service.workers.some((worker) => worker.figures);

/** @type {Map<string, Trend>} */
let trends = new Map();

/** @param {Service} service @param {number} time @returns {Trend} */
function extendedTrend(service, time) {
  const before = trends.get(service.name) ?? { samples: [], requests: new Map() };
  const last = before.samples.at(-1);
  const requests = new Map(service.workers.map((worker) => [worker.pid, worker.figures?.requests ?? 0]));
  const answered = sum([...requests], ([pid, count]) => Math.max(count - (before.requests.get(pid) ?? 0), 0));
  const sample = {
    time,
    cpu: sum(service.workers, (worker) => worker.cpu_percent),
    memory: sum(service.workers, (worker) => worker.rss_bytes),
    queue: service.queued,
    rate: last ? (1000 * answered) / Math.max(time - last.time, 1) : 0,
  };
  return { requests, samples: [...before.samples.filter((each) => each.time > time - CHART_SPAN_MS), sample] };
}

/** @param {Service[]} services */
function recordSamples(services) {
  const time = performance.now();
  trends = new Map(services.map((service) => [service.name, extendedTrend(service, time)]));
}

/** @param {Parts[]} figures one for each of CHARTS @param {Service} service */
function drawCharts(figures, service) {
  const { samples } = trends.get(service.name);
  const latest = samples.at(-1);
  const span = Math.max(latest.time - samples[0].time, CHART_SPAN_MS / 6);
  CHARTS.forEach(({ key, label, floor, text, applies }, index) => {
    const figure = figures[index];
    figure.root.hidden = !applies(service);
    const peak = Math.max(...samples.map((sample) => sample[key]));
    const points = samples.map((sample) => [
      (100 - (100 * (latest.time - sample.time)) / span).toFixed(1),
      (31 - (26 * sample[key]) / Math.max(peak, floor)).toFixed(1),
    ]);
    setText(figure.label, label);
    setText(figure.value, text(latest[key]));
    figure.root.title = `${label} over the last minute; at most ${text(peak)}`;
    figure.plot.setAttribute("aria-label", figure.root.title);
    figure.line.setAttribute("d", `M${points.join("L")}`);
    figure.area.setAttribute("d", `M${points.join("L")}V32H${points[0][0]}Z`);
  });
}

