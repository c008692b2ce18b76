// Published reports, and how fresh each one is.

import { show } from "./api.js";
import { badge, card, element, empty, heading, table } from "./dom.js";
import { age, count, secondsSince } from "./format.js";
import { openInEditor } from "./query.js";

/** @typedef {import("./api.js").Entry} Entry */

/** @type {Record<string, number>} */
const SECONDS = { SECOND: 1, MINUTE: 60, HOUR: 3600, DAY: 86400 };

/** @type {(report: Entry) => {seconds: number, text: string}} */
function schedule({ refresh_every: interval }) {
  const [, length, unit] = /'(\d+)' (\w+)/.exec(interval) ?? [];
  if (!unit) return { seconds: Infinity, text: "on demand" };
  const text = length === "1" ? `every ${unit}` : `every ${length} ${unit}s`;
  return { seconds: Number(length) * SECONDS[unit], text: text.toLowerCase() };
}

/** A report is overdue once it has missed a whole turn. @type {(report: Entry) => HTMLElement} */
function freshness(report) {
  if (report.last_error) return Object.assign(badge("failed", "bad"), { title: report.last_error });
  if (!report.as_of) return badge("not published", "warn");
  return secondsSince(report.last_run_at || report.as_of) > 2 * schedule(report).seconds
    ? badge("overdue", "warn")
    : badge("fresh", "good");
}

/** @type {(report: Entry) => HTMLElement} */
function refreshButton({ database_name: database, report_name: name }) {
  const sql = `REFRESH REPORT ${[database, name].map((part) => `\`${part.replaceAll("`", "``")}\``).join(".")}`;
  return element("button", { onclick: () => openInEditor(sql, "athena", database) }, "Refresh…");
}

/** @type {() => Promise<HTMLElement[]>} */
export async function reportsPage() {
  const reports = await show("reports");
  const rows = table(reports, [
    ["Report", (it) => `${it.database_name}.${it.report_name}`],
    ["State", freshness],
    ["Data as of", (it) => it.as_of && element("span", { title: `${it.as_of} UTC` }, age(it.as_of))],
    ["Schedule", (it) => schedule(it).text],
    ["Destination", (it) => element("code", { title: it.destination }, it.destination)],
    ["Last requests", (it) => it.last_requests && count(it.last_requests), "number"],
    ["", refreshButton, "number"],
  ]);
  const content = reports.length > 0 ? rows : empty("There are no reports yet. CREATE REPORT makes one.");
  return [heading("Reports", "Views that are published as JSON files."), card(content)];
}
