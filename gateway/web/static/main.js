// Polls the status API and draws the chosen contract.

import { badge, h, patch } from "./dom.js";
import { diagram, figures, health } from "./flow.js";
import { plural, Trend } from "./numbers.js";
import { alert, alerts, causes, consumers, fields } from "./panels.js";

const POLL_MS = 1000;
const DETAILS_MS = 5000;
const TIMEOUT_MS = 30_000;
const KEPT_STATUSES = 60;

let statuses = [];
let failure = null;
// By path: the last answer, and when it may be asked for again.
const details = new Map();

async function get(path) {
  // Not from the page's own address, which `fetch` refuses if it holds a password.
  const address = new URL(`../${path}`, location.origin + location.pathname);
  const reply = await fetch(address, { signal: AbortSignal.timeout(path === "status" ? DETAILS_MS : TIMEOUT_MS) });
  if (!reply.ok) throw new Error(`${path} answered ${reply.status}`);
  return JSON.parse(await reply.text(), withoutPrototype);
}

/** Topics' names are keys, and one can be `constructor`. */
function withoutPrototype(_key, value) {
  return value instanceof Object && !Array.isArray(value) ? Object.setPrototypeOf(value, null) : value;
}

/** Returns the last answer at once, and asks again if that is old. */
function detail(path, onFailure = () => null) {
  const entry = details.get(path) ?? { answer: null, due: 0 };
  details.set(path, entry);
  if (Date.now() >= entry.due) {
    entry.due = Infinity;
    get(path)
      .catch(onFailure)
      .then((answer) => {
        Object.assign(entry, { answer, due: Date.now() + DETAILS_MS });
        draw();
      });
  }
  return entry.answer;
}

const same = (flow) => (other) => other.name === flow.name && other.source === flow.source;
const linkTo = (flow, more) => `#${new URLSearchParams({ contract: flow.name, source: flow.source, ...more })}`;

function trendOf(flow) {
  const samples = statuses.map((status) => ({ time: status.time_ms, flow: status.contracts.find(same(flow)) }));
  return new Trend(samples.filter((sample) => sample.flow));
}

function sidebar(status, chosen) {
  const flows = status?.contracts ?? [];
  const link = (flow) => {
    const [tone, word] = health(flow);
    const twin = flows.some((other) => other !== flow && other.name === flow.name);
    return h(
      `a.${tone}`,
      { href: linkTo(flow), "aria-current": flow === chosen },
      h("span.dot"),
      h("span.label", twin ? `${flow.name} (${flow.source})` : flow.name),
      h("span.note", word),
    );
  };
  const workers = status?.workers ?? [];
  const up = workers.filter((worker) => worker.up).length;
  return h(
    "aside",
    h("div.brand", h("img", { src: "icon.svg", alt: "" }), "Contract gateway"),
    h("nav", { "aria-label": "Contracts" }, flows.toSorted((a, b) => a.name.localeCompare(b.name)).map(link)),
    h(
      "footer",
      status && badge(up === workers.length ? "quiet" : "bad", `${up} of ${plural(workers.length, "worker")} up`),
      h("div", ["status", "metrics", "openapi.json"].map((path) => h("a", { href: `../${path}` }, path))),
    ),
  );
}

function contract(flow, version) {
  const trend = trendOf(flow);
  const path = `contracts/${encodeURIComponent(flow.name)}`;
  const { owner, description, digest } = flow.declared;
  return h(
    `article.${failure ? "outdated" : ""}`,
    h(
      "header",
      h("div", h("div.title", h("h1", flow.name), badge(...health(flow))), h("p.note", description)),
      h("p.aside", owner && `owned by ${owner} · `, "digest ", h("code", digest)),
    ),
    h("div.alerts", alerts(flow)),
    figures(trend),
    diagram(trend),
    h("div.pair", consumers(flow, detail(`${path}/consumers`, (error) => ({ problem: error.message }))), causes(flow)),
    fields(detail(path), version, (number) => linkTo(flow, { version: number })),
  );
}

function draw() {
  const status = statuses.at(-1);
  const wanted = new URLSearchParams(location.hash.slice(1));
  const named = status?.contracts.filter((flow) => flow.name === wanted.get("contract")) ?? [];
  const flow = named.find((each) => each.source === wanted.get("source")) ?? named[0] ?? status?.contracts[0];
  const notices = h(
    "div.alerts",
    failure && alert("bad", "The gateway does not answer", `${failure}. What is shown may be out of date.`),
    status?.unready && alert("warn", "Not ready", status.unready),
    status?.reload_problem && alert("warn", "The last change to the contracts was refused", status.reload_problem),
  );
  const main = h("main", notices, flow && contract(flow, Number(wanted.get("version"))));
  patch(document.getElementById("page"), h("div", { id: "page" }, sidebar(status, flow), main));
}

/** Totals that fall belong to a new process, and no rate spans the two. */
function restarted(before, after) {
  return after.contracts.some((flow) => flow.commits.sum_s < before?.contracts.find(same(flow))?.commits.sum_s);
}

async function poll() {
  if (!document.hidden) {
    try {
      const status = await get("status");
      const recent = statuses.filter((each) => status.time_ms - each.time_ms < KEPT_STATUSES * POLL_MS);
      statuses = [...(restarted(statuses.at(-1), status) ? [] : recent), status];
      failure = null;
    } catch (error) {
      failure = error.message;
    }
  }
  setTimeout(poll, POLL_MS);
  draw();
}

addEventListener("hashchange", draw);
poll();
