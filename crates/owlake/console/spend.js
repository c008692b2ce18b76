// What each day has cost, and the usage limits.

import { execute, show } from "./api.js";
import { chart } from "./chart.js";
import { badge, card, choice, element, empty, heading, spacer, table, toolbar } from "./dom.js";
import { bytes, count, dollars, quoteName, sizePower, SIZES } from "./format.js";

/**
 * @typedef {import("./api.js").Entry} Entry
 * @typedef {(sql: string) => Promise<void>} Change
 */

/** @type {Record<string, {title: string, column: string, format: import("./format.js").Formatter}>} */
const UNITS = {
  bytes: { title: "Bytes scanned", column: "bytes_scanned", format: bytes },
  requests: { title: "S3 requests", column: "requests", format: count },
  dollars: { title: "Request dollars", column: "dollars", format: dollars },
};
const SIZE_WORDS = ["BYTES", "KB", "MB", "GB", "TB"];
/** @type {[string, string][]} */
const ACTIONS = [
  ["log", "Log"],
  ["alert", "Alert"],
  ["disable", "Disable scans"],
];
const DAYS = 30;

/** @type {() => Promise<HTMLElement[]>} */
export async function spendPage() {
  const spent = new Map((await show("spend")).map((entry) => [entry.day, entry]));
  const days = Array.from({ length: DAYS }, (_, at) =>
    new Date(Date.now() - (DAYS - 1 - at) * 864e5).toISOString().slice(0, 10),
  );
  /** @type {(unit: string) => number[]} */
  const daily = (unit) => days.map((day) => Number(spent.get(day)?.[UNITS[unit].column] ?? 0));
  const tiles = Object.entries(UNITS).map(([unit, { title, format }]) => {
    const total = daily(unit).reduce((sum, amount) => sum + amount);
    return card(element("span", { className: "muted" }, title), element("strong", {}, format(total)));
  });

  const measure = choice(
    "Measure",
    Object.entries(UNITS).map(([unit, { title }]) => [unit, title]),
  );
  const span = choice("Totals", [
    ["daily", "For each day"],
    ["weekly", "Week so far"],
    ["monthly", "Month so far"],
  ]);
  const [plot, list, problem] = [element("div"), element("div"), element("p", { className: "problem", role: "alert" })];
  let limits = await show("limits");
  const draw = () => {
    const { title, format } = UNITS[measure.value];
    const own = limits.filter(({ unit, period }) => unit === measure.value && period === span.value);
    const lines = own.map(({ name, amount }) => ({ name: `${name}: ${format(amount)}`, value: Number(amount) }));
    const before = [...spent.values()];
    const values = days.map((day) =>
      before
        .filter((it) => it.day >= periodStart(day, span.value) && it.day <= day)
        .reduce((sum, it) => sum + Number(it[UNITS[measure.value].column]), 0),
    );
    plot.replaceChildren(
      chart({
        labels: days.map((day) => day.slice(5)),
        series: [{ name: title, values }],
        format,
        limits: lines,
        height: 230,
      }),
    );
  };
  /** @type {Change} */
  const change = async (sql) => {
    problem.textContent = await execute(sql).then(
      () => "",
      (error) => error.message,
    );
    limits = await show("limits");
    list.replaceChildren(limitTable(limits, change));
    draw();
  };
  [measure.value, span.value] = [limits[0]?.unit ?? "bytes", limits[0]?.period ?? "daily"];
  measure.onchange = span.onchange = draw;
  list.append(limitTable(limits, change));
  draw();
  return [
    heading("Spend", `The last ${DAYS} days, in UTC. A limit counts from the moment that it is made.`),
    element("div", { className: "tiles" }, ...tiles),
    card(toolbar(element("h2", {}, "Over time"), spacer(), measure, span), plot),
    card(element("h2", {}, "Usage limits"), list, newLimitForm(change), problem),
  ];
}

/** @type {(day: string, period: string) => string} */
function periodStart(day, period) {
  const date = new Date(day);
  const daysIn = { weekly: date.getUTCDay(), monthly: date.getUTCDate() - 1 }[period] ?? 0;
  return new Date(date.getTime() - daysIn * 864e5).toISOString().slice(0, 10);
}

/** @type {(label: string, value?: string) => HTMLInputElement} */
const amountField = (label, value = "") =>
  element("input", {
    type: "number",
    min: "0",
    step: "any",
    required: true,
    placeholder: "Amount",
    ariaLabel: label,
    value,
  });

/** @type {(field: HTMLInputElement) => string} */
const decimal = (field) =>
  Number(field.value).toLocaleString("en-US", { useGrouping: false, maximumFractionDigits: 20 });

/** @type {(limits: Entry[], change: Change) => HTMLElement} */
function limitTable(limits, change) {
  const editors = limits.map((limit) => {
    const power = limit.unit === "bytes" ? sizePower(limit.amount) : 0;
    const [word, unit] = limit.unit === "bytes" ? [SIZE_WORDS[power], SIZES[power]] : [limit.unit, limit.unit];
    const amount = amountField(`Amount of ${limit.name}`, String(Number(limit.amount) / 1024 ** power));
    const action = choice(`Action of ${limit.name}`, ACTIONS, limit.on_breach);
    const subject = `USAGE LIMIT ${quoteName(limit.name)}`;
    const save = () => change(`ALTER ${subject} ${decimal(amount)} ${word} ON BREACH ${action.value}`);
    const buttons = [
      element("button", { onclick: save, ariaLabel: `Save ${limit.name}` }, "Save"),
      element(
        "button",
        { className: "quiet", onclick: () => change(`DROP ${subject}`), ariaLabel: `Delete ${limit.name}` },
        "Delete",
      ),
    ];
    return { limit, amount: element("label", {}, amount, unit), action, buttons: element("span", {}, ...buttons) };
  });
  /** @type {(limit: Entry) => HTMLElement} */
  const usage = ({ used, amount, unit }) =>
    element("label", {}, element("progress", { value: Number(used) / Number(amount) }), UNITS[unit].format(used));
  const rows = table(editors, [
    ["Name", ({ limit }) => limit.name],
    ["Period", ({ limit }) => limit.period],
    ["Used", ({ limit }) => usage(limit)],
    ["State", ({ limit }) => (limit.breached === "true" ? badge("breached", "bad") : badge("within", "good"))],
    ["Limit", ({ amount }) => amount],
    ["On breach", ({ action }) => action],
    ["", ({ buttons }) => buttons, "number"],
  ]);
  return limits.length > 0 ? rows : empty("There are no limits yet.");
}

/** @type {(change: Change) => HTMLElement} */
function newLimitForm(change) {
  const [name, amount] = [
    element("input", { required: true, placeholder: "Name", ariaLabel: "New limit's name" }),
    amountField("New limit's amount"),
  ];
  const unit = choice(
    "Unit",
    [
      ["MB", "MiB"],
      ["GB", "GiB"],
      ["TB", "TiB"],
      ["REQUESTS", "requests"],
      ["DOLLARS", "dollars"],
    ],
    "GB",
  );
  const period = choice("Period", [
    ["DAILY", "a day"],
    ["WEEKLY", "a week"],
    ["MONTHLY", "a month"],
  ]);
  const action = choice("On breach", ACTIONS);
  const form = element(
    "form",
    { className: "toolbar" },
    name,
    amount,
    unit,
    period,
    action,
    element("button", { className: "primary" }, "Add limit"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    change(
      `CREATE USAGE LIMIT ${quoteName(name.value)} ${decimal(amount)} ${unit.value} ${period.value} ON BREACH ${action.value}`,
    );
  };
  return form;
}
