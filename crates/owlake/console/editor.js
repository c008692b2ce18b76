// The SQL editor.

import * as cm from "./vendor/codemirror.js";

/** @typedef {Map<string, Map<string, {name: string, type: string}[]>>} Schemas Columns by schema and table. */

const ATHENA = cm.SQLDialect.define({
  keywords:
    "all alter analyze and as asc between by case cast create cross cube current database desc describe distinct drop " +
    "else end except exists explain external filter following format from full group grouping having if in inner " +
    "insert intersect interval into is join lateral left like limit location materialized msck not null offset on or " +
    "order ordinality outer over partition partitioned preceding range refresh repair report right rollup row rows " +
    "select sets show stored table tables tblproperties then unbounded union unload unnest using values view when " +
    "where window with",
  types:
    "array bigint boolean char date decimal double int integer json map real smallint string struct timestamp varchar",
  identifierQuotes: '"`',
});

const COLOURS = cm.HighlightStyle.define([
  { tag: cm.tags.keyword, color: "var(--keyword)" },
  { tag: cm.tags.typeName, color: "var(--series-3)" },
  { tag: cm.tags.string, color: "var(--accent)" },
  { tag: [cm.tags.number, cm.tags.bool, cm.tags.null], color: "var(--warn)" },
  { tag: cm.tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

const THEME = cm.EditorView.theme({
  "&": { height: "100%" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "13px/1.6 var(--mono)" },
  ".cm-content": { padding: "10px 0", caretColor: "var(--text)" },
  ".cm-gutters": { padding: "0 6px", border: "none", background: "var(--panel)", color: "var(--muted)" },
  "&.cm-focused .cm-activeLine": { background: "color-mix(in srgb, var(--accent) 7%, transparent)" },
  ".cm-activeLine": { background: "none" },
  ".cm-tooltip, .cm-panels": { border: "1px solid var(--line)", background: "var(--panel)", color: "var(--text)" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent)", color: "var(--on-accent)" },
});

export class Editor {
  #language = new cm.Compartment();
  #view;

  /** @param {HTMLElement} parent @param {() => void} run */
  constructor(parent, run) {
    const keys = [
      { key: "Mod-Enter", run: () => (cm.closeCompletion(this.#view), run(), true) },
      // Without a completion to accept, Tab leaves the editor.
      { key: "Tab", run: cm.acceptCompletion },
    ];
    const extensions = [
      cm.keymap.of([...keys, ...cm.defaultKeymap, ...cm.historyKeymap, ...cm.searchKeymap]),
      cm.EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      cm.EditorView.updateListener.of(({ docChanged, state }) => {
        if (docChanged) sessionStorage.setItem("draft", state.doc.toString());
      }),
      cm.placeholder("Write SQL, or choose a table on the left"),
      [cm.lineNumbers(), cm.highlightActiveLine(), cm.history(), cm.bracketMatching(), cm.closeBrackets()],
      [cm.autocompletion(), cm.syntaxHighlighting(COLOURS), THEME, this.#language.of([])],
    ];
    this.#view = new cm.EditorView({ parent, doc: sessionStorage.getItem("draft") ?? "", extensions });
  }

  /** @param {string} dialect @param {Schemas} schemas @param {string} defaultSchema @param {string[]} functions */
  complete(dialect, schemas, defaultSchema, functions) {
    /** @type {(name: string) => string} */
    const whole = (name) => name.replaceAll(".", "\\.");
    const tables = [...schemas].flatMap(([schema, own]) =>
      [...own].map(([table, columns]) => [`${whole(schema)}.${whole(table)}`, columns.map(({ name }) => name)]),
    );
    const language = dialect === "athena" ? ATHENA : cm.PostgreSQL;
    const support = cm.sql({
      dialect: language,
      schema: Object.fromEntries(tables),
      defaultSchema,
      upperCaseKeywords: true,
    });
    // The language knows only the columns of a table that is named before a dot.
    const columns = new Set([...(schemas.get(defaultSchema)?.values() ?? [])].flat().map(({ name }) => name));
    const words = [
      ...[...columns].filter((name) => /^\w+$/.test(name)).map((label) => ({ label, type: "property" })),
      ...functions.map((label) => ({ label, type: "function", boost: -1 })),
    ];
    const extra = support.language.data.of({ autocomplete: cm.completeFromList(words) });
    this.#view.dispatch({ effects: this.#language.reconfigure([support, extra]) });
  }

  /** The selection, or else all. Blanks stand for what comes before it, so that errors have the editor's places. */
  get script() {
    const { doc, selection } = this.#view.state;
    const { from, to, empty } = selection.main;
    return empty ? doc.toString() : doc.sliceString(0, from).replace(/[^\n]/gu, " ") + doc.sliceString(from, to);
  }

  /** @param {string} text */
  replace(text) {
    this.#view.dispatch({ changes: { from: 0, to: this.#view.state.doc.length, insert: text } });
    this.#view.focus();
  }

  /** @param {string} text */
  insert(text) {
    this.#view.dispatch(this.#view.state.replaceSelection(text));
    this.#view.focus();
  }

  /** @param {{line: number, column: number}} place */
  goTo({ line, column }) {
    const { doc } = this.#view.state;
    const { from, to } = doc.line(Math.min(line, doc.lines));
    this.#view.dispatch({ selection: { anchor: Math.min(from + column - 1, to) }, scrollIntoView: true });
  }
}
