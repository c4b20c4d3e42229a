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
let loadedAt = "";
let isStale = false;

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
    else parts = view === "queue" && isLive ? queue(work) : overview(data, work.status?.state === "running");
  } catch (error) {
    parts = [el("p.bad", String(error))];
  }
  if (hash !== location.hash) return;
  main.replaceChildren(el("div", parts));
  main.dataset.view = hash.slice(1);
}

/** A task that is being read, or a search that is being typed, is left alone. */
async function poll() {
  // A verdict is written just after the last status, so a change of state counts for two polls.
  const earlier = work.status?.state;
  const mark = () => JSON.stringify([earlier, work.status?.state, work.status?.jobs.done, work.status?.started_at]);
  try {
    work = await load("queue");
    ticker.textContent = work.status ? progress(work.status) : "";
    if (mark() !== loadedAt) {
      data = await load("overview");
      [loadedAt, isStale] = [mark(), true];
    }
    const isInUse = address()[0] === "task" || document.activeElement?.matches("input, select") || String(getSelection());
    if ((isStale || address()[0] === "queue") && !isInUse) {
      isStale = false;
      await draw();
    }
  } catch {
    ticker.textContent = "harness2 view does not answer. This page keeps trying.";
  }
  setTimeout(poll, POLL_MS);
}

addEventListener("hashchange", () => draw().then(() => scrollTo(0, 0)));
await draw();
if (isLive) await poll();
