// Shows the view that the address names, and keeps a live page up to date.

import { address, addressWith } from "./address.js";
import { advice, el, fill, keyed, link } from "./dom.js";
import { library, progress, queue, taskList } from "./lists.js";
import { overview } from "./overview.js";
import { patch } from "./patch.js";
import { SERVER_GONE, isLive, load } from "./source.js";
import { audit, climb, mined } from "./studies.js";
import { taskView } from "./task.js";

const POLL_MS = 2000;
/** After an update, the page waits at least so many times as long as that took. */
const REST = 5;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const header = /** @type {HTMLElement} */ (document.querySelector("header"));
/** @type {any} */
let data = await load("overview").catch(() => null);
/** @type {any} */
let work = { status: null, decisions: [] };
let problem = "";
let loadedAt = "";
let drawings = 0;
/** @type {string | undefined} */
let shownPath;

/** @returns {Array<[string, string, boolean]>} The address of each view, its title, and whether it has anything to show. */
const tabs = () => [
  ["", "Overview", true],
  ["climb", "Climb", data?.rounds.length > 0],
  ["audit", "Audit", Boolean(data?.audit)],
  ["tasks", "Tasks", data?.tasks.length > 0],
  ["mined", "Mined", data?.mining.length > 0],
  ["library", "Library", data?.tasks.some((/** @type {any} */ task) => "lesson" in task)],
  ["queue", "Queue", isLive],
];

function drawHeader() {
  const current = address().view === "task" ? "tasks" : address().view;
  const links = tabs().flatMap(([name, title, isThere]) => (isThere ? [keyed(title, fill(link(name, title), name === current ? { "aria-current": "page" } : {}, []))] : []));
  const alert = fill(el("p.alert", problem), { role: "alert" }, []);
  const ticker = el("p.ticker", work.status && !problem && progress(work.status));
  patch(header, el("header", el("nav", el("strong", "harness2"), links), ticker, alert, data?.resume && el("section.stopped", advice(data.resume))));
}

function openTask() {
  const { id, choices } = address();
  /** @type {any[]} */
  const namesakes = data.tasks.filter((/** @type {any} */ task) => task.id === id);
  return namesakes.find((task) => task.setting === choices.get("in")) ?? namesakes[0];
}

async function partsOfView() {
  const { view } = address();
  if (view === "task") return openTask() ? taskView(openTask()) : [el("p", "There is no such task.")];
  if (view === "tasks") return taskList(data.tasks);
  if (view === "library") return library(data.tasks);
  if (view === "climb") return climb(data.rounds);
  if (view === "mined") return mined(data.mining);
  if (view === "audit" && data.audit) return audit(data.audit);
  return view === "queue" && isLive ? queue(work) : overview(data);
}

async function draw() {
  const [drawing, hash, { path }] = [++drawings, location.hash, address()];
  drawHeader();
  const parts = await partsOfView().catch((error) => (error.message === SERVER_GONE && path === shownPath ? null : [el("p.bad", error.message)]));
  if (drawing !== drawings || !parts) return;
  const scroll = history.state?.scroll ?? 0;
  patch(main, el("main", keyed(path, el("div", parts))));
  if (path !== shownPath) {
    if (shownPath !== undefined && !header.contains(document.activeElement)) main.focus({ preventScroll: true });
    scrollTo(0, scroll);
  }
  [shownPath, main.dataset.view] = [path, hash.slice(1)];
}

async function poll() {
  const started = performance.now();
  // A verdict is written just after the last status, so a change of state counts for two polls.
  const earlier = work.status?.state;
  const mark = () => JSON.stringify([earlier, work.status?.state, work.status?.jobs.done, work.status?.started_at]);
  // A task's rollouts may be large, and they change only with its line.
  const content = () => JSON.stringify(data && (address().view === "task" ? openTask() : [loadedAt, address().view === "queue" && work]));
  const before = content();
  try {
    work = await load("queue");
    if (mark() !== loadedAt) [data, loadedAt] = [await load("overview"), mark()];
    problem = "";
    if (content() !== before) await draw();
  } catch (error) {
    problem = /** @type {Error} */ (error).message;
  }
  drawHeader();
  setTimeout(poll, Math.max(POLL_MS, REST * (performance.now() - started)));
}

const keepScroll = () => address().path === shownPath && history.replaceState({ scroll: scrollY }, "");

history.scrollRestoration = "manual";
for (const type of ["scrollend", "click"]) addEventListener(type, keepScroll, { capture: true });
addEventListener("hashchange", () => draw().then(keepScroll));
main.addEventListener("input", ({ target }) => {
  const { name, value, type } = /** @type {HTMLInputElement} */ (target);
  // Back is not to go through a search letter by letter.
  history[type === "search" ? "replaceState" : "pushState"]({ scroll: scrollY }, "", `#${addressWith({ [name]: value })}`);
  draw();
});
if (data) await draw();
if (isLive) await poll();
