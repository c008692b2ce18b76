// The advisor's findings. It lists tables and reads footers, so it runs only when asked.

import { execute } from "./api.js";
import { badge, card, element, empty, heading, spacer, toolbar } from "./dom.js";
import { bytes, count, dollars, milliseconds } from "./format.js";
import { openInEditor } from "./query.js";

/** The last findings, which stay while other pages are visited. @type {HTMLElement[]} */
let findings = [card(empty("The advisor reads listings, footers, a few rows of each table and the history."))];

/** @type {(finding: import("./api.js").Entry) => HTMLElement} */
function findingCard({ rank, table_name: table, finding, evidence, runs, dialect, fix, ...saved }) {
  const amounts = [
    Number(saved.saved_bytes) > 0 && bytes(saved.saved_bytes),
    Number(saved.saved_requests) > 0 && `${count(saved.saved_requests)} requests`,
    Number(saved.saved_dollars) > 0 && dollars(saved.saved_dollars),
    Number(saved.saved_seconds) > 0 && milliseconds(1000 * Number(saved.saved_seconds)),
  ].filter(Boolean);
  const saving =
    amounts.length > 0 && `Saves about ${amounts.join(" · ")} over ${runs === "1" ? "a run" : `${runs} runs`}`;
  return card(
    toolbar(
      element("h2", {}, `${rank}. ${table}`),
      badge(finding.replaceAll("_", " "), "warn"),
      spacer(),
      element("span", { className: "muted" }, saving),
      element("button", { onclick: () => openInEditor(fix, dialect) }, "Open in editor"),
    ),
    element("p", {}, evidence),
    element("pre", {}, fix),
  );
}

/** @type {(signal: AbortSignal) => Promise<HTMLElement[]>} */
export async function advicePage(signal) {
  const [button, list] = [
    element("button", { className: "primary" }, "Look for savings"),
    element("div", { className: "stack" }, ...findings),
  ];
  button.onclick = async () => {
    button.disabled = true;
    list.replaceChildren(card(empty("Looking at the tables…")));
    try {
      const { entries, warnings } = await execute("SHOW ADVICE", signal);
      findings = entries.length > 0 ? entries.map(findingCard) : [card(empty("No findings."))];
      list.replaceChildren(...findings, ...warnings.map((warning) => element("p", { className: "muted" }, warning)));
    } catch (error) {
      list.replaceChildren(element("p", { className: "problem", role: "alert" }, String(error)));
    }
    button.disabled = false;
  };
  return [
    toolbar(heading("Advice", "What makes tables and queries dear, largest saving first."), spacer(), button),
    list,
  ];
}
