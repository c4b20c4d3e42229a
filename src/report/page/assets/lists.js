// The views that are lists: the tasks, the library and the queue.

import { address, addressOf, addressWith, chosenPlace, picker } from "./address.js";
import { dollars, el, facts, fill, keyed, link, percent, section, signed, spent, table, whole } from "./dom.js";

const ROWS_AT_ONCE = 200;
/** @type {Array<[string, number]>} */
const ORDERS = [["In the run's order", 0], ["Greatest gain first", -1], ["Greatest loss first", 1]];

/**
 * As many of the items as the address asks for, and the link to more.
 * @template T
 * @param {T[]} items
 */
export function firstOf(items) {
  const most = chosenPlace("rows", Infinity, ROWS_AT_ONCE);
  const more = items.length > most && el("p", link(addressWith({ rows: most + ROWS_AT_ONCE }), `Show more of the ${whole(items.length)}`));
  return { shown: items.slice(0, most), more };
}

/** @param {any} task */
const gain = (task) => (typeof task.base === "number" && typeof task.score === "number" ? 100 * (task.score - task.base) : null);

/** @param {any} task */
function taskRow(task) {
  const change = gain(task);
  const shown = change === null ? "–" : el(change > 0 ? "span.good" : change < 0 ? "span.bad" : "span", signed(change));
  const remarks = [task.setting, task.remark, task.lesson && "lesson kept"].filter(Boolean).join(" · ");
  return [[link(addressOf(task), task.id), el("div.note", remarks)], percent(task.base), percent(task.score), shown];
}

/** @param {any[]} tasks */
export function taskList(tasks) {
  const [words, order] = [address().choices.get("find") ?? "", chosenPlace("order", ORDERS.length, 0)];
  const search = fill(document.createElement("input"), { name: "find", type: "search", placeholder: "Find a task", "aria-label": "Find a task" }, []);
  search.value = words;
  const found = tasks.filter((task) => [task.id, task.domain, task.setting, task.remark].join(" ").toLowerCase().includes(words.trim().toLowerCase()));
  found.sort((a, b) => ORDERS[order][1] * ((gain(a) ?? 0) - (gain(b) ?? 0)));
  const { shown, more } = firstOf(found);
  const rows = shown.length ? table(["Task", "#Before", "#After", "#Gain"], shown.map(taskRow), shown.map((task) => task.key)) : el("p.note", "No task.");
  return [section("Tasks", el("p.row", search, picker("order", "Order", ORDERS.map(([name]) => name), order)), rows, more)];
}

/** @param {any[]} tasks In the order in which they were taken. */
export function library(tasks) {
  /** @type {Map<string, any[]>} */
  const shelves = new Map();
  const { shown, more } = firstOf(tasks.filter((row) => "lesson" in row));
  for (const task of shown) {
    const name = `${task.domain} (${task.setting})`;
    if (!shelves.get(name)?.push(task)) shelves.set(name, [task]);
  }
  const sections = [...shelves].map(([name, own]) => {
    const entries = own.flatMap((task, at) => {
      if (!task.lesson) return [];
      const { lesson, cue, confidence } = task.lesson;
      const origin = el("p.note", `From task ${at + 1}, `, link(addressOf(task), task.id), confidence && ` · confidence ${confidence}`);
      return [el("li", el("strong", lesson), el("p", `When: ${cue}`), origin)];
    });
    return section(name, entries.length ? el("ol.timeline", entries) : el("p.note", "No task has left a lesson."));
  });
  return sections.length ? [...sections, more] : [section("Library", el("p.note", "No task has been refined here, so there are no lessons."))];
}

/** @param {number} count */
const seconds = (count) => (count < 90 ? `${count} s` : count < 5400 ? `${Math.round(count / 60)} min` : `${(count / 3600).toFixed(1)} h`);

/** @param {any} status */
export function progress(status) {
  const left = typeof status.seconds_left === "number" ? `, about ${seconds(status.seconds_left)} left` : "";
  const state = status.state === "killed" || (status.state === "ended" && status.stopped) ? "stopped" : status.state;
  return `${state}: ${status.step ? `${status.step}, ` : ""}${status.is_open_ended ? `${whole(status.jobs.done)} jobs` : `${status.percent_done}%`} done${left} · ${spent(status.spend)}`;
}

/** @param {string} job Its first part names the run's folder. */
const jobName = (job) => job.slice(job.indexOf("/") + 1);

/** @param {any} decision */
function decisionItem({ at, type, job, reason }) {
  const item = el("li", el("strong", type.replaceAll("_", " ")), job && ` ${jobName(job)}`, el("p", reason), el("p.note", new Date(at).toLocaleTimeString()));
  return keyed(`${at} ${job}`, item);
}

/** @param {{status: any, decisions: any[]}} data */
export function queue({ status, decisions }) {
  if (!status) return [section("Queue", el("p.note", "No command has left a status for this run."))];
  const counts = Object.entries(status.jobs).map(([state, count]) => el("div.count", el("strong", whole(count)), state.replace("_", " ")));
  const caps = [status.max_usd !== null && dollars(status.max_usd), status.max_tokens !== null && `${whole(status.max_tokens)} tokens`];
  /** @type {{active: any[], failures: any[]}} */
  const { active, failures } = status;
  const jobs = active.map((job) => [jobName(job.job), job.is_running ? (job.node ?? "running") : "assigned", job.attempt, seconds(job.seconds), seconds(job.idle_seconds)]);
  return [
    section(
      "Queue",
      !status.is_open_ended && Object.assign(document.createElement("progress"), { max: 100, value: status.percent_done, ariaLabel: "Jobs done" }),
      el("div.counts", counts),
      facts([
        ["Command", el("code", status.command)],
        ["At", status.step],
        ["Slots", `${status.slots} (${status.launcher})`],
        ["Spent", spent(status.spend)],
        [status.step ? "Cap of this step" : "Cap", caps.filter(Boolean).join(", ")],
        ["Stopped", status.stopped],
      ]),
    ),
    jobs.length > 0 && section("Active", table(["Job", "State", "#Attempt", "#For", "#Idle"], jobs)),
    failures.length > 0 && section("Failed", el("ul", failures.map(({ job, reason }) => el("li", `${jobName(job)}: ${reason}`)))),
    section("Latest decisions", el("ul.timeline", decisions.toReversed().map(decisionItem))),
  ];
}
