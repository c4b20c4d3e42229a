// The views that are lists: the tasks, the library and the queue.

import { dollars, el, facts, link, percent, section, signed, spent, table, whole } from "./dom.js";

const ROWS_AT_ONCE = 200;

/** Kept here, so that they outlast a look at a task. */
const choice = { words: "", order: "In the run's order" };

/** @param {any} task */
const gain = (task) => (typeof task.base === "number" && typeof task.score === "number" ? 100 * (task.score - task.base) : null);

/** @param {any} task */
function taskRow(task) {
  const change = gain(task);
  const shown = change === null ? "–" : el(change > 0 ? "span.good" : change < 0 ? "span.bad" : "span", signed(change));
  const remarks = [task.setting, task.remark, task.lesson && "lesson kept"].filter(Boolean).join(" · ");
  return [[link(`task/${task.key}`, task.id), el("div.note", remarks)], percent(task.base), percent(task.score), shown];
}

/** @param {any[]} tasks */
export function taskList(tasks) {
  /** @type {Record<string, number>} */
  const orders = { "In the run's order": 0, "Greatest gain first": -1, "Greatest loss first": 1 };
  const search = Object.assign(document.createElement("input"), { type: "search", placeholder: "Find a task", ariaLabel: "Find a task", value: choice.words });
  const order = Object.assign(document.createElement("select"), { ariaLabel: "Order" });
  order.append(...Object.keys(orders).map((name) => new Option(name, name, false, name === choice.order)));
  const list = el("div");
  /** @param {number} most */
  const show = (most) => {
    Object.assign(choice, { words: search.value, order: order.value });
    const wanted = search.value.trim().toLowerCase();
    const found = tasks.filter((task) => `${task.id} ${task.domain} ${task.setting} ${task.remark}`.toLowerCase().includes(wanted));
    found.sort((a, b) => orders[order.value] * ((gain(a) ?? 0) - (gain(b) ?? 0)));
    const more = found.length > most && el("button", `Show all ${whole(found.length)}`);
    if (more) more.addEventListener("click", () => show(Infinity));
    const rows = found.length ? table(["Task", "#Before", "#After", "#Gain"], found.slice(0, most).map(taskRow)) : el("p.note", "No task.");
    list.replaceChildren(el("div", rows, more));
  };
  for (const control of [search, order]) control.addEventListener("input", () => show(ROWS_AT_ONCE));
  show(ROWS_AT_ONCE);
  return [section("Tasks", el("p.row", search, order), list)];
}

/** @param {any[]} tasks In the order in which they were taken. */
export function library(tasks) {
  /** @type {Map<string, any[]>} */
  const shelves = new Map();
  for (const task of tasks.filter((row) => "lesson" in row)) {
    const name = `${task.domain} (${task.setting})`;
    shelves.set(name, [...(shelves.get(name) ?? []), task]);
  }
  const sections = [...shelves].map(([name, own]) => {
    const entries = own.flatMap((task, at) => {
      if (!task.lesson) return [];
      const { lesson, cue, confidence } = task.lesson;
      const origin = el("p.note", `From task ${at + 1} of ${own.length}, `, link(`task/${task.key}`, task.id), confidence && ` · confidence ${confidence}`);
      return [el("li", el("strong", lesson), el("p", `When: ${cue}`), origin)];
    });
    return section(name, entries.length ? el("ol.timeline", entries) : el("p.note", "No task has left a lesson."));
  });
  return sections.length ? sections : [section("Library", el("p.note", "No task has been refined here, so there are no lessons."))];
}

/** @param {number} count */
const seconds = (count) => (count < 90 ? `${count} s` : count < 5400 ? `${Math.round(count / 60)} min` : `${(count / 3600).toFixed(1)} h`);

/** @param {any} status */
export function progress(status) {
  const left = typeof status.seconds_left === "number" ? `, about ${seconds(status.seconds_left)} left` : "";
  return `${status.state}: ${status.step ? `${status.step}, ` : ""}${status.percent_done}% done${left} · ${spent(status.spend)}`;
}

/** @param {any} decision */
function decisionItem({ at, type, job, reason, evidence }) {
  const plain = Object.entries(evidence).flatMap(([name, value]) => (value?.tokens && value.calls >= 0 ? [spent(value)] : typeof value === "object" ? [] : [`${name} ${value}`]));
  return el("li", el("strong", type.replaceAll("_", " ")), job && ` ${job}`, el("p", reason), el("p.note", [new Date(at).toLocaleTimeString(), ...plain].join(" · ")));
}

/** @param {{status: any, decisions: any[]}} data */
export function queue({ status, decisions }) {
  if (!status) return [section("Queue", el("p.note", "No command has left a status for this run."))];
  const counts = Object.entries(status.jobs).map(([state, count]) => el("div.count", el("strong", whole(count)), state.replace("_", " ")));
  const caps = [status.max_usd !== null && dollars(status.max_usd), status.max_tokens !== null && `${whole(status.max_tokens)} tokens`];
  /** @type {{active: any[], failures: any[]}} */
  const { active, failures } = status;
  const jobs = active.map((job) => [job.job, job.is_running ? (job.node ?? "running") : "assigned", job.attempt, seconds(job.seconds), seconds(job.idle_seconds)]);
  return [
    section(
      "Queue",
      Object.assign(document.createElement("progress"), { max: 100, value: status.percent_done, ariaLabel: "Jobs done" }),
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
    failures.length > 0 && section("Failed", el("ul", failures.map(({ job, reason }) => el("li", `${job}: ${reason}`)))),
    section("Latest decisions", el("ul.timeline", decisions.toReversed().map(decisionItem))),
  ];
}
