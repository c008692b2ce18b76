// The latest statements, from every way in.

import { show } from "./api.js";
import { badge, card, element, empty, heading, spacer, table, toolbar } from "./dom.js";
import { age, bytes, count, dollars, milliseconds } from "./format.js";
import { openInEditor } from "./query.js";

/** @typedef {import("./api.js").Entry} Entry */

/** @type {(entry: Entry) => HTMLElement} */
function outcome({ state, error_name: name, error_message: message }) {
  const mood = state === "SUCCEEDED" ? "good" : state === "FAILED" ? "bad" : "warn";
  return Object.assign(badge(state.toLowerCase(), mood), { title: name && `${name}: ${message}` });
}

/** @type {(entry: Entry) => HTMLElement} */
const link = ({ query, dialect, database_name: database }) =>
  element("button", { className: "link", title: query, onclick: () => openInEditor(query, dialect, database) }, query);

/** @type {() => Promise<HTMLElement[]>} */
export async function historyPage() {
  const [entries, list] = [await show("history"), card()];
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the history" });
  const draw = () => {
    const wanted = filter.value.toLowerCase();
    const matches = entries.filter((it) => `${it.query} ${it.user_name} ${it.state}`.toLowerCase().includes(wanted));
    const rows = table(matches, [
      ["Started", (it) => element("span", { title: `${it.started_at} UTC` }, age(it.started_at))],
      ["State", outcome],
      ["Statement", link],
      ["User", (it) => it.user_name],
      ["Time", (it) => milliseconds(it.elapsed_ms), "number"],
      ["Scanned", (it) => bytes(it.bytes_scanned), "number"],
      ["Requests", (it) => count(Number(it.tier1_requests) + Number(it.tier2_requests)), "number"],
      ["Cost", (it) => dollars(it.dollars), "number"],
    ]);
    list.replaceChildren(matches.length > 0 ? rows : empty("There are no such statements."));
  };
  filter.oninput = draw;
  draw();
  return [toolbar(heading("History", "The last 500 statements, from every client."), spacer(), filter), list];
}
