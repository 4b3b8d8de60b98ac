// A contract's headline figures, and its flow from the source to the outputs.

import { badge, h, panel } from "./dom.js";
import { count, duration, percent, perSecond, plural, sum } from "./numbers.js";

const TONES = { live: "good", behind: "busy", held: "bad" };
const STATE_NAMES = { behind: "catching up" };
const read = (flow) => sum(Object.values(flow.read));

/** The worst thing that can be said of a flow, as a tone and a word. */
export function health(flow) {
  const states = Object.values(flow.outputs).map((output) => output.state);
  if (flow.problem || states.includes("held")) return ["bad", "held"];
  if (Object.keys(flow.stalls).length) return ["bad", "stalled"];
  if (states.includes("behind")) return ["busy", "catching up"];
  return flow.partitions.length ? ["good", "live"] : ["quiet", "standing by"];
}

export function figures(trend) {
  const { flow } = trend;
  const { invalid_share: tolerated, freshness_seconds: freshness } = flow.declared.objectives;
  const [valid, invalid] = trend.lately((each) => [each.read.valid ?? 0, each.read.invalid ?? 0]);
  const share = valid + invalid ? invalid / (valid + invalid) : null;
  const served = Object.values(flow.outputs).filter((output) => ["live", "held"].includes(output.state));
  const age = served.length ? Math.max(0, ...served.map((output) => trend.time - output.complete_ms)) / 1000 : null;
  return h(
    "div.figures",
    figure("Records a second", perSecond(trend.rate(read)), `${count(read(flow))} since the start`),
    objective("Invalid", share, tolerated, percent),
    figure("Latency, 99th percentile", trend.quantile("latency", 0.99), `median ${trend.quantile("latency", 0.5)}`),
    objective("Staleness", age, freshness, duration),
  );
}

const figure = (name, value, note, tone = "") =>
  h(`div.figure.${tone}`, h("div.name", name), h("div.value", value), h("div.note", note));

function objective(name, value, limit, show) {
  const missed = limit !== null && value > limit;
  const note = limit === null ? "no objective" : `${missed ? "over the objective of" : "objective"} ${show(limit)}`;
  return figure(name, value === null ? "–" : show(value), note, missed ? "bad" : "");
}

export function diagram(trend) {
  const { flow } = trend;
  const outputs = flow.declared.topics.filter(
    ({ topic, state }) => topic !== flow.source && (state !== "retired" || topic in flow.outputs),
  );
  const ends = [...outputs.map((each) => outputNode(trend, each)), deadLetterNode(trend)];
  const fastest = Math.max(1, ...ends.map((end) => end.rate));
  const pipes = ends.map(({ rate, tone }, index) => {
    const y = ((index + 0.5) / ends.length) * 100;
    const d = `M0 50C55 50 45 ${y} 100 ${y}`;
    const width = rate > 0 ? 4 + 14 * Math.sqrt(rate / fastest) : 2;
    return [h(`path.pipe.${tone}`, { d, "stroke-width": width.toFixed(0) }), h(`path.drops.${tone}.${rate > 0 ? "moving" : ""}`, { d })];
  });
  const monitored = flow.declared.topics.some(({ topic }) => topic === flow.source);
  const source = node("source", flow.source, monitored && badge("quiet", "monitored"), trend, read, [
    h("div.note", `source · ${plural(flow.partitions.length, "partition")} here`),
  ]);
  return panel(
    "flow",
    "Flow",
    `commits take ${trend.quantile("commits", 0.5)}`,
    h(
      "div.diagram",
      source.element,
      h("div.pipes", h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, pipes)),
      h("div.ends", ends.map((end) => end.element)),
    ),
  );
}

function node(tone, topic, badges, trend, pick, details) {
  const rate = trend.rate(pick);
  const element = h(
    `div.node.${tone}`,
    { "data-topic": topic },
    h("div.about", h("div.title", h("code", topic), badges), details),
    h("div.speed", h("div", h("span.rate", perSecond(rate)), h("span.note", " /s")), sparkline(trend.rates(pick))),
  );
  return { element, tone, rate: rate ?? 0 };
}

function sparkline(rates) {
  const top = Math.max(1e-9, ...rates) * 1.15;
  const points = rates.map((rate, index) => `${(index / Math.max(rates.length - 1, 1)) * 100} ${24 - (rate / top) * 23}`);
  const paths = points.length > 1 && [
    h("path.area", { d: `M0 24L${points.join("L")}L100 24Z` }),
    h("path.line", { d: `M${points.join("L")}` }),
  ];
  return h("svg.spark", { viewBox: "0 0 100 25", preserveAspectRatio: "none", "aria-hidden": "true" }, paths);
}

function outputNode(trend, { topic, version, state: declared, sunset }) {
  const { flow } = trend;
  const output = flow.outputs[topic];
  const state = output?.state ?? "waiting";
  if (declared === "shadow" && ["waiting", "stopped"].includes(state)) return shadowNode(trend, topic, version);
  const tone = TONES[state] ?? "quiet";
  const overdue = sunset && Date.parse(sunset) < trend.time;
  const badges = [
    badge("quiet", `v${version}`),
    badge(tone, STATE_NAMES[state] ?? state),
    declared !== "live" && badge(overdue ? "bad" : "warn", sunset ? `${declared}, sunset ${sunset}` : declared),
  ];
  const facts = [`${count(flow.written[topic] ?? 0)} written`, `${count(flow.dead_lettered[topic] ?? 0)} missed`];
  if (output && state !== "stopped") facts.push(`lag ${count(output.lag)}`);
  return node(tone, topic, badges, trend, (each) => each.written[topic], [
    h("div.note", facts.join(" · ")),
    (state === "behind" || (state !== "stopped" && output?.lag > 10_000)) && progress(trend, topic),
  ]);
}

function progress(trend, topic) {
  const { lag, progress: share } = trend.flow.outputs[topic];
  // The source's end is looked up less often than the status, so a short span would make this jump.
  const gain = -trend.rate((flow) => flow.outputs[topic]?.lag, { span: 20 });
  const left = gain > 0 ? ` · about ${duration(Math.max(lag / gain, 1))} left` : "";
  return h(
    "div.progress",
    h("progress", { value: share, "aria-label": `Backfill of ${topic}` }),
    h("span", `${Math.floor(share * 100)}%${left}`),
  );
}

function shadowNode(trend, topic, version) {
  const tally = (flow, outcome) => flow.shadow.find((row) => row.topic === topic && row.outcome === outcome)?.count ?? 0;
  const badges = [badge("quiet", `v${version}`), badge("quiet", "shadow")];
  return node("quiet", topic, badges, trend, (flow) => tally(flow, "passed"), [
    h("div.note", `${count(tally(trend.flow, "passed"))} would pass · ${count(tally(trend.flow, "failed"))} would fail`),
  ]);
}

function deadLetterNode(trend) {
  const topic = trend.flow.declared.dead_letters;
  const total = trend.flow.written[topic] ?? 0;
  const tone = total ? "warn" : "quiet";
  return node(tone, topic, badge(tone, "dead letters"), trend, (flow) => flow.written[topic], [
    h("div.note", `${count(total)} written`),
  ]);
}
