// Bars and lines.

import { choice, element, empty, shape, spacer, toolbar } from "./dom.js";
import { bytes, compact, count, sizePower } from "./format.js";

/**
 * @typedef {{name: string, values: number[]}} Series NaN is a gap.
 * @typedef {{labels: string[], series: Series[], isLine?: boolean, format?: import("./format.js").Formatter,
 *   limits?: {name: string, value: number}[], height?: number}} Chart
 */

const [WIDTH, LEFT, RIGHT, TOP, BOTTOM] = [1100, 72, 16, 16, 28];
const MAX_POINTS = 1000;
const COLOURS = 4;

/** Round steps that reach from zero to every value. @type {(values: number[], unit: number) => number[]} */
function ticksFor(values, unit) {
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const rough = (most - least || 4) / 4;
  const step =
    [1, 2, 5, 10]
      .map((factor) => factor * unit * 10 ** Math.floor(Math.log10(rough / unit)))
      .find((it) => it >= rough) ?? 1;
  const first = Math.floor(least / step);
  return Array.from({ length: Math.max(Math.ceil(most / step) - first, 1) + 1 }, (_, index) => (first + index) * step);
}

/** @type {(chart: Chart) => SVGElement} */
export function chart({ labels, series, isLine = false, format = compact, limits = [], height = 340 }) {
  const amounts = [...series.flatMap(({ values }) => values), ...limits.map(({ value }) => value)].filter(isFinite);
  const ticks = ticksFor(amounts, format === bytes ? 1024 ** sizePower(Math.max(...amounts)) : 1);
  const [least, most, slot] = [ticks[0], ticks[ticks.length - 1], (WIDTH - LEFT - RIGHT) / labels.length];
  /** @type {(index: number) => number} */
  const x = (index) => LEFT + (index + 0.5) * slot;
  /** @type {(value: number) => number} */
  const y = (value) => TOP + ((most - value) / (most - least)) * (height - TOP - BOTTOM);
  /** @type {(value: number, kind: string) => SVGElement} */
  const level = (value, kind) =>
    shape("line", { class: kind, x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) });
  /** @type {(text: string, x: number, y: number, anchor: string) => SVGElement} */
  const label = (text, x, y, anchor) => shape("text", { x, y, "text-anchor": anchor }, text);

  const marks = series.flatMap(({ name, values }, number) => {
    const [colour, width] = [`var(--series-${number % COLOURS})`, Math.min((slot * 0.72) / series.length, 64)];
    const points = [...values.entries()].filter(([, value]) => isFinite(value));
    const dots = points.map(([index, value]) => {
      const left = x(index) + (number - series.length / 2) * width;
      const bar = { x: left, y: y(Math.max(value, 0)), width, height: Math.abs(y(value) - y(0)), rx: 2 };
      const geometry = isLine ? { cx: x(index), cy: y(value), r: Math.min(3, slot) } : bar;
      const tip = shape("title", {}, `${labels[index]}\n${name}: ${format === compact ? value : format(value)}`);
      return shape(isLine ? "circle" : "rect", { ...geometry, fill: colour }, tip);
    });
    const path = points.map(([index, value]) => `${x(index)},${y(value)}`).join(" ");
    return isLine ? [shape("polyline", { points: path, stroke: colour }), ...dots] : dots;
  });
  const stride = Math.ceil(labels.length / 10);
  return shape(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${WIDTH} ${height}`,
      role: "img",
      "aria-label": `Chart of ${series.map(({ name }) => name)}`,
    },
    ...ticks.flatMap((tick) => [level(tick, "rule"), label(format(tick), LEFT - 8, y(tick) + 4, "end")]),
    ...labels.flatMap((text, at) => (at % stride ? [] : [label(text.slice(0, 16), x(at), height - 8, "middle")])),
    ...marks,
    ...limits.flatMap(({ name, value }) => [level(value, "limit"), label(name, LEFT + 6, y(value) - 5, "start")]),
  );
}

/** A chart of a result, with the choices that shape it. @type {(result: import("./api.js").Result) => HTMLElement} */
export function resultChart({ columns, rows: all }) {
  const rows = all.slice(0, MAX_POINTS);
  const numbers = [...columns.keys()].filter((at) => columns[at].is_number);
  if (numbers.length === 0 || rows.length === 0) return empty("A chart needs rows, and a column of numbers.");
  /** @type {(positions: number[]) => [string, string][]} */
  const named = (positions) => positions.map((at) => [String(at), columns[at].name]);
  const first = Math.max(
    columns.findIndex(({ is_number }) => !is_number),
    0,
  );
  const across = choice("Across", named([...columns.keys()]), String(first));
  const kind = choice(
    "Kind",
    [
      ["bars", "Bars"],
      ["line", "Line"],
    ],
    /^(date|time)/.test(columns[first].type) ? "line" : "bars",
  );
  const boxes = numbers.map((at) => element("input", { type: "checkbox", checked: at === numbers.at(-1) }));
  const swatches = numbers.map(() => element("span", { className: "swatch" }));
  const controls = toolbar(
    element("label", {}, "Kind", kind),
    element("label", {}, "Across", across),
    ...numbers.map((at, index) => element("label", {}, boxes[index], columns[at].name, swatches[index])),
    spacer(),
    all.length > rows.length && element("span", { className: "muted" }, `The first ${count(rows.length)} rows`),
  );
  const frame = element("div", { className: "charting" }, controls, element("div"));
  controls.onchange = () => {
    const chosen = numbers.filter((_, index) => boxes[index].checked);
    numbers.forEach((at, index) => {
      swatches[index].style.background = chosen.includes(at) ? `var(--series-${chosen.indexOf(at) % COLOURS})` : "";
    });
    const series = chosen.map((at) => ({ name: columns[at].name, values: rows.map((row) => Number(row[at] ?? NaN)) }));
    const labels = rows.map((row) => row[Number(across.value)] ?? "NULL");
    frame.lastChild?.replaceWith(chart({ labels, series, isLine: kind.value === "line" }));
  };
  controls.dispatchEvent(new Event("change"));
  return frame;
}
