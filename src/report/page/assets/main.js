// Picks the view that the address names, and keeps a live page up to date.

import { el, link } from "./dom.js";
import { library, progress, queue, taskList } from "./lists.js";
import { overview } from "./overview.js";
import { isLive, load } from "./source.js";
import { taskView } from "./task.js";

const POLL_MS = 2000;
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const ticker = el("p.ticker");
/** @type {any} */
let data;
/** @type {any} */
let work = { status: null, decisions: [] };

const address = () => location.hash.slice(1).split("/");

async function draw() {
  const [hash, [view, key]] = [location.hash, address()];
  const tabs = [["", "Overview"], ["tasks", "Tasks"], ["library", "Library"], ...(isLive ? [["queue", "Queue"]] : [])];
  const links = tabs.map(([name, title]) => Object.assign(link(name, title), { ariaCurrent: name === (view === "task" ? "tasks" : view) ? "page" : null }));
  document.querySelector("header")?.replaceChildren(el("nav", el("strong", "harness2"), links), ticker);
  let parts;
  try {
    data ??= await load("overview");
    const row = data.tasks.find((/** @type {any} */ task) => task.key === key);
    if (view === "task") parts = row ? await taskView(row) : [el("p", "There is no such task.")];
    else if (view === "tasks") parts = taskList(data.tasks);
    else if (view === "library") parts = library(data.tasks);
    else parts = view === "queue" && isLive ? queue(work) : overview(data);
  } catch (error) {
    parts = [el("p.bad", String(error))];
  }
  if (hash !== location.hash) return;
  main.replaceChildren(el("div", parts));
  main.dataset.view = hash.slice(1);
}

/** A task that is being read, or a search that is being typed, is left alone. */
async function poll() {
  const mark = () => JSON.stringify([work.status?.state, work.status?.jobs.done, work.status?.started_at]);
  try {
    const before = mark();
    work = await load("queue");
    ticker.textContent = work.status ? progress(work.status) : "";
    const hasMoved = mark() !== before;
    if (hasMoved) data = await load("overview");
    const isInUse = address()[0] === "task" || document.activeElement?.matches("input, select") || String(getSelection());
    if ((hasMoved || address()[0] === "queue") && !isInUse) await draw();
  } catch {
    ticker.textContent = "harness2 view does not answer. Reload this page when it runs again.";
    return;
  }
  setTimeout(poll, POLL_MS);
}

addEventListener("hashchange", () => draw().then(() => scrollTo(0, 0)));
await draw();
if (isLive) await poll();
