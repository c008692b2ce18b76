// Calls to the server. Each answers with a line of JSON for each event.

import { signedHeaders } from "./signature.js";

/**
 * @typedef {{name: string, type: string, is_number: boolean}} Column
 * @typedef {(string | null)[]} Row
 * @typedef {{columns: Column[], rows: Row[]}} Result
 * @typedef {{name: string, message: string, hint: ?string, place: ?{line: number, column: number}}} Failure
 * @typedef {{title: string, details: string[], estimated_rows: ?number, rows: ?number, milliseconds: ?number,
 *   bytes_scanned: ?number, inputs: Operator[]}} Operator
 * @typedef {{cost: string, error: ?Failure, is_cut: boolean, notes: string[], warnings: string[],
 *   plan: Operator[]}} Ending
 * @typedef {{run?: string, columns?: Column[], rows?: Row[], progress?: {listed: number, read: number, bytes: number},
 *   ended?: Ending, done?: {is_rolled_back: boolean}}} Event
 * @typedef {Record<string, string>} Entry A row by its columns' names, with "" for NULL.
 */

export class Unauthorized extends Error {}

/** @type {import("./signature.js").Key | null} */
let key = null;

/** @type {(given: import("./signature.js").Key) => void} */
export function useKey(given) {
  key = given;
}

/** @type {(request: object, signal?: AbortSignal) => Promise<Response>} */
async function post(request, signal) {
  const [url, body] = [new URL("call", location.href), JSON.stringify(request)];
  const headers = { "x-owlake-console": "1", ...(key && (await signedHeaders(key, url, body))) };
  const reply = await fetch(url, { method: "POST", headers, body, signal });
  if (reply.ok) return reply;
  const { __type: kind, Message: message } = await reply.json();
  throw reply.status === 403 && kind !== "AccessDeniedException" ? new Unauthorized(message) : new Error(message);
}

/** @type {(run: string) => Promise<unknown>} */
export const cancel = (run) => post({ cancel: { run } });

/** @type {(request: object, listener: (event: Event) => void, signal?: AbortSignal) => Promise<void>} */
export async function stream(request, listener, signal) {
  const reader = (await post(request, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const event of lines.map((line) => /** @type {Event} */ (JSON.parse(line)))) {
      listener(event);
      if (event.done) return;
    }
  }
  throw new Error("The connection to the server was lost.");
}

/** @type {(request: object, signal?: AbortSignal) => Promise<{entries: Entry[], warnings: string[]}>} */
async function collect(request, signal) {
  /** @type {Column[]} */
  let names = [];
  /** @type {{entries: Entry[], warnings: string[]}} */
  const found = { entries: [], warnings: [] };
  /** @type {(event: Event) => void} */
  const listener = ({ columns, rows, ended }) => {
    names = columns ?? names;
    rows?.forEach((row) => found.entries.push(Object.fromEntries(names.map(({ name }, at) => [name, row[at] ?? ""]))));
    found.warnings.push(...(ended?.warnings ?? []));
    if (ended?.error) throw new Error(`${ended.error.name}: ${ended.error.message}`);
  };
  await stream(request, listener, signal);
  return found;
}

/** One of the server's fixed views. @type {(view: string) => Promise<Entry[]>} */
export const show = async (view) => (await collect({ show: view })).entries;

/** @type {(sql: string, signal?: AbortSignal) => ReturnType<typeof collect>} */
export const execute = (sql, signal) => collect({ run: { sql, dialect: "athena", database: "default" } }, signal);
