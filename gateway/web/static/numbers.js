// Rates and quantiles from the status's running totals, and how numbers are written.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const RATE_SAMPLES = 5;

export const count = (value) => (value < 1e5 ? Math.round(value).toLocaleString("en") : compact.format(value));
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function perSecond(value) {
  if (value === null) return "–";
  return value > 0 && value < 10 ? value.toFixed(1) : count(value);
}

export function percent(share) {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return `${Number((share * 100).toFixed(share < 0.1 ? 2 : 1))}%`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** One flow's recent samples, each {time, flow}, oldest first. */
export class Trend {
  constructor(samples) {
    this.samples = samples;
    this.flow = samples.at(-1).flow;
    this.time = samples.at(-1).time;
  }

  /** How fast a number changes in a second, or null until there are two samples. */
  rate(pick, { end = this.samples.length - 1, span = RATE_SAMPLES } = {}) {
    const [from, to] = [this.samples[Math.max(end - span, 0)], this.samples[end]];
    return to.time > from.time ? (((pick(to.flow) ?? 0) - (pick(from.flow) ?? 0)) * 1000) / (to.time - from.time) : null;
  }

  rates(pick) {
    return this.samples.slice(1).map((_, index) => this.rate(pick, { end: index + 1 }) ?? 0);
  }

  /** Counts over the samples, or since the gateway's start if nothing happened in them. */
  lately(pick) {
    const [first, last] = [pick(this.samples[0].flow), pick(this.flow)];
    const gains = last.map((value, index) => value - first[index]);
    return sum(gains) > 0 ? gains : last;
  }

  /** The bound of the histogram's bucket that holds the quantile, as text. */
  quantile(name, share) {
    const counts = this.lately((flow) => flow[name].counts);
    const bounds = this.flow[name].bounds_s;
    let left = sum(counts) * share;
    if (!left) return "–";
    const index = counts.findIndex((value) => (left -= value) <= 0);
    return index < bounds.length ? `≤ ${duration(bounds[index])}` : `> ${duration(bounds.at(-1))}`;
  }
}
