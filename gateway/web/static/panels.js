// What needs attention, who reads which topic, why records fail, and the fields.

import { badge, h, panel, row, table } from "./dom.js";
import { count, plural } from "./numbers.js";

const TOP_CAUSES = 6;
const empty = (text) => h("p.empty", text);

export const alert = (tone, title, text, fix) =>
  h(`div.alert.${tone}`, { role: "alert" }, h("strong", title), h("pre", text), fix && h("pre.fix", `fix: ${fix}`));

/** Partitions with the same cause share one alert. */
function byCause(causes, describe) {
  const groups = new Map();
  for (const [partition, cause] of Object.entries(causes)) {
    const key = cause.message ?? cause;
    groups.set(key, { cause, partitions: [...(groups.get(key)?.partitions ?? []), partition] });
  }
  return [...groups.values()].map(({ cause, partitions }) =>
    describe(cause, partitions.length > 1 ? plural(partitions.length, "partition") : `partition ${partitions}`),
  );
}

export const alerts = (flow) => [
  flow.problem && alert("bad", `${flow.name} is held`, flow.problem),
  byCause(flow.stalls, (cause, where) => alert("bad", `Stalled in ${where}`, cause)),
  Object.entries(flow.outputs).map(([topic, { holds }]) =>
    byCause(holds, (hold, where) => alert("bad", `${topic} is held in ${where}`, hold.message, hold.fix)),
  ),
  Object.entries(flow.kept_for).map(([topic, groups]) =>
    alert("warn", `${topic} is switched off, but still written`, `It is needed by ${groups.join(", ")}.`),
  ),
];

export function consumers(flow, answer) {
  const show = (aside, ...body) => panel("consumers", "Consumers", aside, body);
  if (!answer) return show("", empty("Asking Kafka…"));
  if (answer.problem) return show("", empty(`Kafka could not be asked: ${answer.problem}`));
  if (!answer.groups.length) return show("", empty("No consumer group reads these topics."));
  const { topics } = flow.declared;
  const newest = Math.max(...topics.filter((each) => each.state === "live").map((each) => each.version));
  const old = new Set(topics.filter((each) => each.version < newest).map((each) => each.topic));
  const remains = (group) => old.has(group.topic) && !group.moved_to;
  const remaining = new Set(answer.groups.filter(remains).map((each) => each.group)).size;
  const state = (group) => {
    if (group.moved_to) return badge("good", `moved to ${group.moved_to}`);
    return [remains(group) && badge("warn", "old version"), badge(group.running ? "good" : "quiet", group.running ? "reading" : "idle")];
  };
  const rows = answer.groups
    .toSorted((a, b) => remains(b) - remains(a) || a.group.localeCompare(b.group))
    .map((group) => row(group.group, h("code", group.topic), state(group), group.lag === null ? "" : count(group.lag)));
  const summary = remaining ? badge("warn", `${plural(remaining, "group")} still to move`) : badge("good", "none on an old version");
  return show(old.size > 0 && summary, table(["Group", "Topic", "State", "Lag"], rows));
}

export function causes(flow) {
  const ranked = (rows) => rows.toSorted((a, b) => b.count - a.count);
  const blocking = ranked(flow.violations.filter((cause) => cause.action === "dlq"));
  const bar = (tone, most) => (cause) =>
    h(
      `li.${tone}`,
      h("span.cause", h("strong", cause.rule), cause.field && h("code", cause.field), cause.stage !== "rules" && h("span.note", cause.stage)),
      h("span.number", count(cause.count)),
      h("progress", { value: cause.count, max: most, "aria-hidden": "true" }),
    );
  const list = (tone, rows) => h("ol.bars", rows.slice(0, TOP_CAUSES).map(bar(tone, rows[0].count)));
  const more = (title, rows) => rows.length > 0 && [h("h3", title), list("quiet", ranked(rows))];
  return panel(
    "causes",
    "Top DLQ causes",
    blocking.length > TOP_CAUSES ? `${TOP_CAUSES} of ${count(blocking.length)}` : "since the start",
    blocking.length ? list("warn", blocking) : empty("No dead letters."),
    more("Warnings and drift", flow.violations.filter((cause) => cause.action === "warn")),
    flow.declared.topics.some((each) => each.state === "shadow") && more("In shadow", flow.shadow_violations),
  );
}

export function fields(description, chosen, linkTo) {
  if (!description) return null;
  const { versions } = description;
  const version = versions.find((each) => each.number === chosen) ?? versions.at(-1);
  const earlier = versions[versions.indexOf(version) - 1];
  const tabs = versions.map((each) =>
    h("a.tab", { href: linkTo(each.number), "aria-current": each === version }, `v${each.number}`),
  );
  const rows = version.fields.map((field) =>
    row(...(earlier ? [origin(field), h("span.note", field.origin && "→")] : []), h("code", field.path), h("span.note", field.type), tags(field)),
  );
  const headings = [...(earlier ? [`From v${earlier.number}`, ""] : []), `Field of v${version.number}`, "Type", "Tags"];
  return panel(
    "fields",
    earlier ? "Field mapping" : "Fields",
    versions.length > 1 && tabs,
    table(headings, rows),
    version.truncated && empty("The schema has more fields than are listed."),
  );
}

function origin({ origin: from, path }) {
  if (!from) return null;
  if (from.kind === "default") return badge("quiet", "default");
  if (from.kind === "expression") return h("code.expression", from.expression);
  const paths = from.paths.join(", ");
  return [h(paths === path ? "code.note" : "code", paths), from.kind === "jsonata" && badge("busy", "JSONata")];
}

function tags({ tags: names, policies }) {
  const entries = Object.entries(policies);
  const alike = new Set(Object.values(policies)).size === 1;
  const policy = ([topic, name]) => badge(name === "keep" ? "warn" : "quiet", alike ? name : `${name} in ${topic}`);
  return [names.map((name) => badge("tag", name)), entries.slice(0, alike ? 1 : undefined).map(policy)];
}
