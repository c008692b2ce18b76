// The tree of databases, tables and columns.

import { show } from "./api.js";
import { element, empty } from "./dom.js";
import { quoteName } from "./format.js";

/** @typedef {import("./editor.js").Schemas} Schemas */

/** @type {(dialect: string) => Promise<Schemas>} */
export async function readCatalog(dialect) {
  /** @type {Schemas} */
  const schemas = new Map();
  for (const entry of await show(dialect === "athena" ? "columns" : "redshift_columns")) {
    const [schema, table, name, type] = Object.values(entry);
    const tables = schemas.get(schema) ?? new Map();
    const columns = tables.get(table) ?? [];
    columns.push({ name, type });
    schemas.set(schema, tables.set(table, columns));
  }
  return schemas;
}

/**
 * @param {Schemas} schemas
 * @param {{filter: string, opened: Set<string>}} state `opened` is kept up to date, so that a new tree looks the same.
 * @param {{insert: (text: string) => void, preview: (sql: string) => void}} actions
 * @returns {HTMLElement[]}
 */
export function catalogTree(schemas, { filter, opened }, { insert, preview }) {
  /** @type {(path: string, name: string, isOpen: boolean, children: () => HTMLElement[]) => HTMLElement} */
  const branch = (path, name, isOpen, children) => {
    const summary = element("summary", { title: name }, name);
    const details = element("details", { open: isOpen || opened.has(path) }, summary);
    const fill = () => details.open && details.childElementCount === 1 && details.append(...children());
    details.ontoggle = fill;
    summary.onclick = () => (details.open ? opened.delete(path) : opened.add(path));
    fill();
    return details;
  };
  /** @type {(path: string, columns: {name: string, type: string}[]) => HTMLElement[]} */
  const leaves = (path, columns) => [
    element(
      "button",
      { className: "preview", onclick: () => preview(`SELECT * FROM ${path} LIMIT 100`) },
      "Preview rows",
    ),
    ...columns.map(({ name, type }) =>
      element("button", { title: type, onclick: () => insert(quoteName(name)) }, name, element("span", {}, type)),
    ),
  ];
  const branches = [...schemas].flatMap(([schema, tables]) => {
    const matches = [...tables].filter(([table]) => `${schema}.${table}`.includes(filter.toLowerCase()));
    const children = () =>
      matches.map(([table, columns]) => {
        const path = `${quoteName(schema)}.${quoteName(table)}`;
        return branch(path, table, false, () => leaves(path, columns));
      });
    return matches.length > 0 ? [branch(quoteName(schema), schema, filter !== "", children)] : [];
  });
  return branches.length > 0 ? branches : [empty(filter ? "No table has that name." : "There are no tables yet.")];
}
