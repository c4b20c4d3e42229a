// The views of a climb, an audit and mining.

import { scale } from "./charts.js";
import { badge, diff, el, facts, folded, keyed, points, section, spent, table, whole } from "./dom.js";
import { firstOf } from "./lists.js";

/** @param {any} record */
function roundCard({ round, cause, task, edit, diff: lines, gate, decision, words, rollouts, cost }) {
  const [summary, ...rest] = edit.trim().split("\n");
  const gated = gate && `${points(gate.best)} → ${points(gate.candidate)} on ${gate.tasks} ${gate.tasks === 1 ? "task" : "tasks"}`;
  return section(
    `Round ${round}: ${cause}`,
    el("p", decision === "kept" ? badge(words) : el("span.note", words)),
    facts([["Edit", summary], ["Aimed at", task], ["Gate", gated], ["Tokens for a task", gate?.tokens?.map(whole).join(" → ")], ["Cost", `${rollouts} rollouts, ${spent(cost)}`]]),
    gate && scale({ base: gate.best, refined: gate.candidate, interval: [0, 0] }),
    lines && folded("The edit", rest.length > 0 && el("blockquote", rest.join("\n").trim()), diff(lines)),
  );
}

/** @param {any[]} rounds */
export function climb(rounds) {
  const kept = rounds.filter((round) => round.decision === "kept").length;
  const note = "At the gate, the ring is the best harness so far and the dot is the round's candidate. A gate has too few tasks to be a result: the verdict is on other tasks.";
  return [section("The climb", el("p", `${kept} of ${rounds.length} rounds kept.`), el("p.note", note)), ...rounds.map(roundCard)];
}

/** @param {any} part */
function partCard({ kind, name, file, line, tokens, text, findings, words }) {
  const head = [`${name} `, findings.map(badge), el("span.note", ` ${kind}, ${whole(tokens)} tokens`)];
  const card = el("div.part", folded(head, el("p.note", `${file}, line ${line}`), el("pre", text)), words.map((/** @type {string} */ said) => el("p", said)));
  return keyed(`${file} ${line} ${name}`, card);
}

/** @param {{parts: any[], summary: string[]}} found */
export function audit({ parts, summary }) {
  const { shown, more } = firstOf(parts.filter((part) => !part.findings.length));
  const notable = parts.filter((part) => part.findings.length);
  return [
    section("The audit", summary.map((line) => el("p", line))),
    notable.length > 0 && section("Parts with a finding", notable.map(partCard)),
    shown.length > 0 && section("Parts with no finding", shown.map(partCard), more),
  ];
}

/** @param {{reason: string, count: number, examples: any[]}} group */
function droppedGroup({ reason, count, examples }) {
  const items = examples.map(({ title, detail }) => el("li", title, detail && el("pre", detail)));
  const others = count > examples.length && el("p.note", `And ${whole(count - examples.length)} more.`);
  return keyed(reason, folded(`${whole(count)} dropped: ${reason}`, el("ul.timeline", items), others));
}

/** @param {Array<{source: string, candidates: number, tasks: any[], dropped: any[]}>} sources */
export function mined(sources) {
  return sources.map(({ source, candidates, tasks, dropped }) => {
    const { shown, more } = firstOf(tasks);
    const made = shown.length > 0 && table(["Task", "From"], shown.map(({ id, title }) => [id, title]), shown.map(({ id }) => id));
    return section(`Mined from ${source}`, el("p", `${whole(tasks.length)} of ${whole(candidates)} candidates became tasks.`), dropped.map(droppedGroup), made, more);
  });
}
