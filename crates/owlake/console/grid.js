// A result as a table, and as a file.

import { element } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./api.js").Result} Result */

const ROWS_AT_A_TIME = 200;

/** @type {(result: Result) => HTMLElement} */
export function grid({ columns, rows }) {
  const alignments = columns.map(({ is_number }) => (is_number ? "number" : ""));
  const titles = columns.map(({ name, type }, at) =>
    element("th", { className: alignments[at], scope: "col" }, name, element("small", {}, type)),
  );
  /** @type {(value: string | null, at: number) => HTMLElement} */
  const cell = (value, at) =>
    value === null
      ? element("td", { className: `null ${alignments[at]}` }, "NULL")
      : element("td", { className: alignments[at], title: value.length > 60 ? value : "" }, value);
  const [body, more] = [element("tbody"), element("button", { className: "more" })];
  const showMore = () => {
    for (const row of rows.slice(body.childElementCount, body.childElementCount + ROWS_AT_A_TIME)) {
      const number = element("td", { className: "number" }, count(body.childElementCount + 1));
      body.append(element("tr", {}, number, ...row.map(cell), element("td")));
    }
    more.textContent = `Show more of ${count(rows.length)} rows`;
    more.hidden = body.childElementCount === rows.length;
  };
  more.onclick = showMore;
  new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && showMore()).observe(more);
  showMore();
  const head = element("thead", {}, element("tr", {}, element("th"), ...titles, element("th")));
  return element("div", {}, element("table", { className: "grid" }, head, body), more);
}

/** @type {(result: Result) => void} */
export function download({ columns, rows }) {
  /** A spreadsheet would run text that starts like a formula. @type {(text: string, isNumber: boolean) => string} */
  const field = (text, isNumber) =>
    `"${!isNumber && /^\s*[=+\-@]|^[\t\r]/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const header = columns.map(({ name }) => field(name, false));
  const lines = rows.map((row) => row.map((value, at) => (value === null ? "" : field(value, columns[at].is_number))));
  // The byte order mark tells Excel that it is UTF-8.
  const file = new Blob(["\ufeff", ...[header, ...lines].map((line) => `${line.join(",")}\r\n`)], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  element("a", { href, download: "result.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
