// Signs in if the server asks, and then shows the page that the address names.

import { advicePage } from "./advice.js";
import { show, Unauthorized, useKey } from "./api.js";
import { byId, element } from "./dom.js";
import { historyPage } from "./history.js";
import { startQueryPage } from "./query.js";
import { reportsPage } from "./reports.js";
import { spendPage } from "./spend.js";

/** @type {Map<string, (signal: AbortSignal) => Promise<HTMLElement[]>>} */
const PAGES = new Map(
  Object.entries({ history: historyPage, spend: spendPage, reports: reportsPage, advice: advicePage }),
);

const [queryPage, page] = ["page-query", "page"].map((id) => byId(id, HTMLElement));
let visit = new AbortController();

/** @type {(error: Error) => HTMLElement[]} */
const failure = ({ message }) => [element("p", { className: "problem", role: "alert" }, message)];

async function navigate() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const build = PAGES.get(location.hash.slice(1));
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === (build ? location.hash : "#query") ? "page" : null;
  }
  [queryPage.hidden, page.hidden] = [Boolean(build), !build];
  page.replaceChildren();
  const content = await build?.(signal).catch(failure);
  if (content && !signal.aborted) page.append(element("div", { className: "stack" }, ...content));
}

/** Gives the user's name. @type {() => Promise<string>} */
async function signIn() {
  const dialog = byId("sign-in", HTMLDialogElement);
  for (let isFirst = true; ; isFirst = false) {
    try {
      return (await show("user"))[0].name;
    } catch (error) {
      if (!(error instanceof Unauthorized)) throw error;
      if (!isSecureContext)
        throw new Error("A browser can sign requests only over HTTPS or on localhost.", { cause: error });
      byId("sign-in-problem", HTMLElement).textContent = isFirst ? "" : error.message;
    }
    dialog.showModal();
    await new Promise((resolve) => (dialog.onclose = resolve));
    const [id, secret] = [...dialog.querySelectorAll("input")].map(({ value }) => value);
    useKey({ id: id.trim(), secret });
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (dataset.theme = isDark ? "light" : "dark"));
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
byId("theme", HTMLElement).onclick = switchTheme;
try {
  byId("user", HTMLElement).textContent = await signIn();
  addEventListener("hashchange", navigate);
  await Promise.all([navigate(), startQueryPage()]);
} catch (error) {
  [queryPage.hidden, page.hidden] = [true, false];
  page.replaceChildren(...failure(/** @type {Error} */ (error)));
}
