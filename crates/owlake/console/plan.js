// A plan as a tree of boxes, with the result at the top.

import { element } from "./dom.js";
import { bytes, count, milliseconds } from "./format.js";

/** @typedef {import("./api.js").Operator} Operator */

/** @type {(operator: Operator) => HTMLElement} */
function node({ title, details, estimated_rows: expected, rows, milliseconds: time, bytes_scanned: scanned, inputs }) {
  const figures = [
    rows !== null && `${count(rows)} ${rows === 1 ? "row" : "rows"}`,
    rows === null && expected !== null && `about ${count(expected)} rows`,
    scanned !== null && `${bytes(scanned)} scanned`,
    time !== null && milliseconds(time),
  ];
  const box = element(
    "div",
    { className: scanned === null ? "operator" : "operator scan" },
    element("strong", {}, title),
    ...details.map((detail) => element("p", { className: "muted" }, detail)),
    element("p", { className: "figures" }, figures.filter(Boolean).join(" · ")),
  );
  return element("li", {}, box, inputs.length > 0 && element("ul", {}, ...inputs.map(node)));
}

/** @type {(trees: Operator[]) => HTMLElement} */
export const planDiagram = (trees) => element("ul", { className: "plan" }, ...trees.map(node));
