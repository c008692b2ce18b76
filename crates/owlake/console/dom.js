// Builds elements. A string always becomes a text node, so no name or value is ever read as markup.

/** @typedef {Node | string | null | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 * @returns {SVGElement}
 */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, String(value)));
  made.append(...children);
  return made;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`The page has no #${id}`);
}

/** @type {(label: string, choices: [value: string, text: string][], chosen?: string) => HTMLSelectElement} */
export function choice(label, choices, chosen) {
  const options = choices.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  return element("select", { ariaLabel: label }, ...options);
}

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => element("p", { className: "empty" }, text);

/** @type {(text: string, mood: "good" | "warn" | "bad") => HTMLElement} */
export const badge = (text, mood) => element("span", { className: `badge ${mood}` }, text);

/** @type {(...children: Child[]) => HTMLElement} */
export const card = (...children) => element("section", { className: "card" }, ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const toolbar = (...children) => element("div", { className: "toolbar" }, ...children);

/** @type {() => HTMLElement} */
export const spacer = () => element("span", { className: "spacer" });

/** @type {(title: string, summary: string) => HTMLElement} */
export const heading = (title, summary) =>
  element("div", {}, element("h1", {}, title), element("p", { className: "muted" }, summary));

/**
 * @template Item
 * @param {Item[]} items
 * @param {[title: string, cell: (item: Item) => Child, className?: string][]} columns
 * @returns {HTMLElement}
 */
export function table(items, columns) {
  const titles = columns.map(([title, , className = ""]) => element("th", { className, scope: "col" }, title));
  const rows = items.map((item) =>
    element("tr", {}, ...columns.map(([, cell, className = ""]) => element("td", { className }, cell(item)))),
  );
  return element("table", {}, element("thead", {}, element("tr", {}, ...titles)), element("tbody", {}, ...rows));
}
