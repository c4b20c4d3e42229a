// One task: its lineage, each edit, two rollouts side by side, the selection and the lesson.

import { address, addressWith, chosenPlace, picker } from "./address.js";
import { badge, diff, el, facts, fill, folded, link, percent, section, spent, table } from "./dom.js";
import { isLive, load } from "./source.js";

/** @param {any} effect */
function observed(effect) {
  return el("div.effect", el("p.row", el("strong", "Observed"), effect.verdict && badge(effect.verdict)), el("p", effect.observed ?? effect.change ?? effect.component));
}

/** @param {any} edit */
function editCard({ component, path, diff: lines, effects }) {
  return el("div.edit", el("p.row", el("span.badge", component), el("code", path)), diff(lines), effects.map(observed));
}

/** @param {any} stage */
function stageDetail({ label, role, from, notes, fell_back: fellBack, edits, other_effects: others }) {
  const unchanged = fellBack ? "No edit was accepted, so it fell back." : "It changed nothing.";
  return el(
    "div",
    el("h3", `${label}: the ${role}'s edits to ${from === "base" ? "the base" : from}`),
    notes && el("blockquote", notes),
    edits === null ? el("p.note", "Its harness is gone.") : edits.length ? edits.map(editCard) : el("p.note", unchanged),
    edits?.length > 0 && others.map(observed),
  );
}

/** @param {any} task */
function lineage(task) {
  /** @type {{stages: any[], rollouts: any[]}} */
  const { stages, rollouts } = task;
  const open = address().choices.get("step") ?? task.selection?.chosen ?? stages.at(-1).label;
  const opened = stages.find((stage) => stage.label === open);
  /** @type {(label: string, words: string, place: number | null, stage?: any) => HTMLElement} */
  const node = (label, words, place, stage) => {
    const rollout = place === null ? null : rollouts[place];
    const result = !rollout ? "" : rollout.label !== label ? `as ${rollout.label}` : rollout.delivered ? rollout.outcome : "delivered nothing";
    const score = typeof rollout?.score === "number" && ` · score ${percent(rollout.score)}`;
    const isChosen = task.selection?.chosen === label;
    const parts = [el("strong", label, isChosen && " ✓ adopted"), el("span", words), el("span.note", stage && !stage.is_final && "probe: ", result, score)];
    const target = addressWith(place === null ? { step: label } : { step: label, right: place });
    return fill(link(target, parts), { class: isChosen ? "node adopted" : "node", "aria-current": String(label === open) }, []);
  };
  const columns = [el("div.step", el("h3", "Base"), rollouts.slice(0, task.bases).map((base, place) => node(base.label, "the starting harness", place)))];
  const rounds = [...new Set(stages.map((stage) => stage.round))];
  for (const round of rounds) {
    for (const [title, isFinal] of [["Proposals", false], ["Compositions", true]]) {
      const own = stages.filter((stage) => stage.round === round && stage.is_final === isFinal);
      const nodes = own.map((stage) => node(stage.label, `${stage.role}, ${stage.fell_back ? "fell back" : `${stage.edits?.length ?? 0} changed`}`, stage.rollout, stage));
      if (nodes.length) columns.push(el("div.step", el("h3", rounds.length > 1 ? `${title}, round ${round}` : String(title)), nodes));
    }
  }
  return section("Lineage", el("p.note", "Choose a step to see its edits, and its rollout below."), el("div.lineage", columns), opened ? stageDetail(opened) : el("p.note", "The base harness, unedited."));
}

/** @type {Record<string, string>} */
const SPEAKERS = { USER: "assignment", ASSISTANT: "agent", ACTION: "calls", OBSERVATION: "result", "OBSERVATION ERROR": "fails", HARNESS: "harness2" };

/** @param {[string, string]} entry */
function step([tag, text]) {
  const kind = /ERROR/.test(tag) ? ".failed" : /^\[(ACTION|OBSERVATION)/.test(tag) ? ".tool" : "";
  const title = tag.replace(/^\[(.*?)\](.*?):?$/, (_, speaker, tool) => (SPEAKERS[speaker] ?? speaker.toLowerCase()) + tool);
  return el(`li${kind}`, el("span.note", title), el("pre", text));
}

/** @param {any} file */
function deliverable({ name, text, picture }) {
  return el("div.edit", el("p.row", el("code", name)), picture ? Object.assign(new Image(), { src: picture, alt: name }) : el("pre", text));
}

/**
 * @param {any} task
 * @param {string} key
 * @param {"left" | "right"} name
 */
async function side(task, key, name) {
  /** @type {any[]} */
  const rollouts = task.rollouts;
  const place = chosenPlace(name, rollouts.length, task.sides[Number(name === "right")]);
  const { outcome, score, reason, usage } = rollouts[place];
  const content = isLive ? await load(`${key}/${place}`) : task.contents[place];
  const head = facts([["Score", typeof score === "number" && percent(score)], ["Because", reason], ["The agent", outcome], ["Spent", spent(usage)]]);
  const parts = content && [
    el("h3", "Deliverables"),
    content.deliverables.length ? content.deliverables.map(deliverable) : el("p.note", "Nothing was handed in."),
    content.more_files > 0 && el("p.note", `And ${content.more_files} more.`),
    content.refused.length > 0 && el("p.note", `Not accepted: ${content.refused.join("; ")}`),
    el("h3", "Trajectory"),
    el("ol.steps", content.steps.map(step)),
  ];
  const absent = isLive ? "Its folder is gone." : "This rollout is not in the file. harness2 view shows every one.";
  return el("div", picker(name, `Rollout on the ${name}`, rollouts.map(({ label }) => label), place), head, parts ?? el("p.note", absent));
}

/** @param {any[]} rollouts Each try has two: one before, and one after. */
function tries(rollouts) {
  const rows = rollouts.map(({ label, score, outcome, reason }, place) => {
    const left = place - (place % 2);
    return [[link(addressWith({ left, right: left + 1 }), label), el("div.note", outcome), el("div", reason?.split("\n").at(-1))], percent(score)];
  });
  return section("Every try", table(["Rollout", "#Score"], rows));
}

/** @param {any} row Its line in the list of tasks. */
export async function taskView(row) {
  const task = await load(row.key);
  const sides = task.rollouts.length ? await Promise.all([side(task, row.key, "left"), side(task, row.key, "right")]) : [];
  const { selection, lesson } = task;
  const letters = selection && Object.entries(selection.letters).map(([letter, label]) => `${letter} is ${label}`).join(", ");
  const scores = typeof row.score === "number" && `${percent(row.base)} → ${percent(row.score)}`;
  return [
    el("section", el("p.note", link("tasks", "← Tasks")), el("h1", row.id), el("p.note", [row.setting, row.remark, scores].filter(Boolean).join(" · ")), task.problem && el("p.bad", task.problem), task.brief && folded("The assignment", el("pre", task.brief))),
    task.stages?.length > 0 && lineage(task),
    task.is_evaluated && task.rollouts.length > 2 && tries(task.rollouts),
    task.adopted?.length > 0 && section("The adopted harness against the base", task.adopted.map(editCard)),
    selection && section(`Why ${selection.chosen} was chosen`, el("blockquote", selection.why || "The selector gave no reason."), el("p.note", letters && `The selector saw only letters: ${letters}.`, selection.votes.length > 0 && ` In the two orders it picked ${selection.votes.join(" and ")}.`)),
    selection && section("The lesson", lesson ? facts([["Lesson", lesson.lesson], ["When", lesson.cue], ["Evidence", lesson.evidence], ["Confidence", lesson.confidence]]) : el("p.note", "This task left none.")),
    sides.length > 0 && section("Two rollouts", el("div.pair", sides)),
  ];
}
