// Figures and names as text. Figures come from the server as strings.

/** @typedef {(value: number | string) => string} Formatter */

/** Each is 1,024 times the one before it. */
export const SIZES = ["B", "KiB", "MiB", "GiB", "TiB"];

/** @type {Formatter} */
export const count = (value) => Number(value).toLocaleString("en-US", { maximumFractionDigits: 0 });

/** @type {Formatter} */
export const compact = (value) =>
  Number(value).toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(value: number | string) => number} */
export const sizePower = (value) => Math.min(Math.floor(Math.log2(Math.max(Number(value), 1)) / 10), SIZES.length - 1);

/** @type {Formatter} */
export function bytes(value) {
  const power = sizePower(value);
  return `${Number((Number(value) / 1024 ** power).toFixed(1))} ${SIZES[power]}`;
}

/** @type {Formatter} */
export function dollars(value) {
  const digits = Number(value) < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return Number(value).toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

/** @type {Formatter} */
export const milliseconds = (value) =>
  Number(value) < 1000 ? `${count(value)} ms` : `${(Number(value) / 1000).toFixed(1)} s`;

/** @type {(timestamp: string) => number} */
export const secondsSince = (timestamp) => (Date.now() - Date.parse(`${timestamp.replace(" ", "T")}Z`)) / 1000;

/** @type {(timestamp: string) => string} */
export function age(timestamp) {
  const seconds = secondsSince(timestamp);
  if (seconds < 60) return "just now";
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h ago` : `${Math.floor(seconds / 86400)} days ago`;
}

/** @type {(name: string) => string} */
export const quoteName = (name) => `"${name.replaceAll('"', '""')}"`;
