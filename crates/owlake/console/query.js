// The query page: it runs what is in the editor, and shows what comes back.

import { cancel, show, stream } from "./api.js";
import { catalogTree, readCatalog } from "./catalog.js";
import { resultChart } from "./chart.js";
import { byId, element, empty } from "./dom.js";
import { Editor } from "./editor.js";
import { bytes, count, milliseconds, quoteName } from "./format.js";
import { download, grid } from "./grid.js";
import { planDiagram } from "./plan.js";

const [runButton, estimateButton, cancelButton, downloadButton] = ["run", "estimate", "cancel", "download"].map((id) =>
  byId(id, HTMLButtonElement),
);
const tabs = ["rows", "chart", "plan"].map((name) => byId(`tab-${name}`, HTMLButtonElement));
const [database, dialect] = ["database", "dialect"].map((id) => byId(id, HTMLSelectElement));
const [status, messages, panel] = ["status", "messages", "result"].map((id) => byId(id, HTMLElement));
const [progress, filter] = [byId("progress", HTMLProgressElement), byId("catalog-filter", HTMLInputElement)];
const editor = new Editor(byId("editor", HTMLElement), () => run(false));

/** @type {import("./editor.js").Schemas} */
let schemas = new Map();
/** @type {string[]} */
let functions = [];
/** @type {Set<string>} */
const opened = new Set();
/** @type {{result: import("./api.js").Result | null, plan: import("./api.js").Operator[], tab: number}} */
const shown = { result: null, plan: [], tab: 0 };

export async function startQueryPage() {
  runButton.onclick = () => run(false);
  estimateButton.onclick = () => run(true);
  downloadButton.onclick = () => shown.result && download(shown.result);
  filter.oninput = drawCatalog;
  dialect.onchange = loadCatalog;
  database.onchange = useDatabase;
  tabs.forEach((tab, index) => {
    tab.onclick = () => showTab(index);
    tab.onkeydown = ({ key }) => {
      const step = { ArrowRight: 1, ArrowLeft: tabs.length - 1 }[key];
      if (step) showTab((index + step) % tabs.length).focus();
    };
  });
  showTab(0);
  functions = [...new Set((await show("functions")).map((entry) => entry.Function))];
  await loadCatalog();
}

/** @type {(sql: string, itsDialect: string, itsDatabase?: string) => Promise<void>} */
export async function openInEditor(sql, itsDialect, itsDatabase = "") {
  location.hash = "query";
  dialect.value = itsDialect;
  await loadCatalog();
  if (schemas.has(itsDatabase)) database.value = itsDatabase;
  useDatabase();
  editor.replace(sql);
}

async function loadCatalog() {
  schemas = await readCatalog(dialect.value).catch(
    (error) => (say(`The catalog: ${error.message}`, "problem"), schemas),
  );
  const usual = dialect.value === "athena" ? "default" : "public";
  const chosen = [database.value, usual, ...schemas.keys()].find((name) => schemas.has(name)) ?? usual;
  const names = [...new Set([usual, ...schemas.keys()])];
  database.replaceChildren(...names.map((value) => element("option", { value, selected: value === chosen }, value)));
  useDatabase();
}

function useDatabase() {
  opened.add(quoteName(database.value));
  editor.complete(dialect.value, schemas, database.value, dialect.value === "athena" ? functions : []);
  drawCatalog();
}

function drawCatalog() {
  /** @type {(sql: string) => void} */
  const preview = (sql) => (editor.replace(sql), run(false));
  const tree = catalogTree(
    schemas,
    { filter: filter.value, opened },
    { insert: (text) => editor.insert(text), preview },
  );
  byId("catalog", HTMLElement).replaceChildren(...tree);
}

/** Gives the tab. @type {(index: number) => HTMLElement} */
function showTab(index) {
  shown.tab = index;
  tabs.forEach((tab, own) =>
    Object.assign(tab, { ariaSelected: String(own === index), tabIndex: own === index ? 0 : -1 }),
  );
  const { result, plan } = shown;
  const views = [
    () => result && grid(result),
    () => result && resultChart(result),
    () => plan.length > 0 && planDiagram(plan),
  ];
  panel.replaceChildren(views[index]() || empty(`A query's ${["rows", "chart", "plan"][index]} will show here.`));
  downloadButton.disabled = result === null;
  return tabs[index];
}

/** @type {(text: string, className?: string) => void} */
function say(text, className = "muted") {
  messages.append(element("p", { className, role: className === "problem" ? "alert" : null }, text));
}

/** @type {(isRunning: boolean) => void} */
function setRunning(isRunning) {
  runButton.disabled = estimateButton.disabled = isRunning;
  cancelButton.disabled = true;
  progress.hidden = !isRunning;
  progress.removeAttribute("value");
}

/** @type {(estimate: boolean) => Promise<void>} */
async function run(estimate) {
  const [sql, start] = [editor.script, performance.now()];
  if (runButton.disabled || sql.trim() === "") return;
  Object.assign(shown, { result: null, plan: [] });
  messages.replaceChildren();
  showTab(shown.tab);
  setRunning(true);
  /** Rows are shown only once their statement has succeeded. @type {import("./api.js").Result | null} */
  let arriving = null;
  let mayHaveChangedTables = false;
  /** @type {(event: import("./api.js").Event) => void} */
  const listener = ({ run: id, columns, rows, progress: figures, ended, done }) => {
    if (id) Object.assign(cancelButton, { disabled: false, onclick: () => cancel(id) });
    if (columns) arriving = { columns, rows: [] };
    rows?.forEach((row) => arriving?.rows.push(row));
    if (figures) {
      const files = `${count(figures.read)} of ${count(figures.listed)} files`;
      status.textContent = `Running for ${milliseconds(performance.now() - start)} · ${files} · ${bytes(figures.bytes)} scanned`;
      if (figures.read < figures.listed) progress.value = figures.read / figures.listed;
      else progress.removeAttribute("value");
    }
    if (ended) {
      mayHaveChangedTables ||= arriving === null && ended.error === null;
      Object.assign(shown, { result: ended.error ? null : (arriving ?? shown.result), plan: ended.plan });
      arriving = null;
      report(ended);
    }
    if (done?.is_rolled_back) say("The transaction was not committed, so it is rolled back.", "warning");
  };
  try {
    await stream({ run: { sql, dialect: dialect.value, database: database.value, estimate } }, listener);
  } catch (error) {
    status.textContent = "Failed";
    say(error instanceof Error ? error.message : String(error), "problem");
  }
  setRunning(false);
  showTab(shown.tab);
  if (mayHaveChangedTables) await loadCatalog();
}

/** @type {(ending: import("./api.js").Ending) => void} */
function report({ cost, error, is_cut, notes, warnings }) {
  status.textContent = cost;
  notes.forEach((note) => say(note));
  warnings.forEach((warning) => say(warning, "warning"));
  if (is_cut)
    say(
      `The result is too large for a page. These are its first ${count(shown.result?.rows.length ?? 0)} rows.`,
      "warning",
    );
  if (!error) return;
  const place = error.place ? ` at line ${error.place.line}, column ${error.place.column}` : "";
  say(`${error.name}${place}: ${error.message}${error.hint ? `\n${error.hint}` : ""}`, "problem");
  if (error.place) editor.goTo(error.place);
}
