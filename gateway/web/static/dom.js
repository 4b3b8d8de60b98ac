// Builds and updates the page. Text only ever becomes a text node, never markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** h("p.note", {title: "…"}, "text", child). The attributes are optional, and empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Makes `shown` like `wanted`, keeping its nodes so that focus, selection and animations survive. */
export function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeName !== wanted.nodeName || !(shown instanceof Element)) return shown.replaceWith(wanted);
  for (const { name } of [...shown.attributes]) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  fresh.forEach((node, index) => (old[index] ? patch(old[index], node) : shown.append(node)));
  old.slice(fresh.length).forEach((node) => node.remove());
}

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const panel = (name, title, aside, ...body) =>
  h(`section.panel.${name}`, h("header", h("h2", title), h("div.aside", aside)), body);

export const table = (headings, rows) =>
  h("div.scroll", h("table", h("thead", h("tr", headings.map((text) => h("th", text)))), h("tbody", rows)));

export const row = (...cells) => h("tr", cells.map((cell) => h("td", cell)));
