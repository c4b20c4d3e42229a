// The first view: the verdict, the comparisons behind it, and the bill.

import { legend, scale, scaling } from "./charts.js";
import { advice, badge, cost, diff, el, keyed, link, points, section, signed, table, tokens, whole } from "./dom.js";

/** @param {{title: string, figures: any, words: string[]}} compared */
function comparison({ title, figures, words }) {
  return el(
    "div.comparison",
    el("p.row", el("strong", title), el("span.end", `${points(figures.base)} → ${points(figures.refined)}`), badge(figures.verdict)),
    scale(figures),
    el("p.note", words.join(" · ")),
  );
}

/** @param {string} tag */
const modeOf = (tag) => (tag === "agg" ? "parallel" : "sequential");

/** @param {any} line */
const settingOf = (line) => `${modeOf(line.mode)} k=${line.k}`;

/** @param {any[]} lines */
function againstK(lines) {
  const modes = [...new Set(lines.map((line) => line.mode))];
  const charts = modes.map((mode) => {
    const series = lines.filter((line) => line.mode === mode && line.against_base).map((line) => ({ k: line.k, ...line.against_base }));
    return series.length > 1 && el("div", el("h3", modeOf(mode)), scaling(series));
  });
  if (!lines.some((line) => line.against_base)) return null;
  const lone = el("p.note", "This needs judged runs at two values of k or more. Run the same command with another --k.");
  return section("Score against k", charts.some(Boolean) ? el("div.pair", charts) : lone);
}

/** @param {any[]} lines */
function domains(lines) {
  const rows = lines.flatMap((line) => {
    const all = Object.entries(line.domains);
    return (all.length > 1 ? all : []).map(([name, { against_base: paired, graded, score }]) => [
      name,
      lines.length > 1 && settingOf(line),
      paired?.tasks ?? graded,
      points(paired?.base),
      points(paired?.refined ?? score),
      paired && `${signed(paired.interval[0])} to ${signed(paired.interval[1])}`,
      paired && badge(paired.verdict),
    ]);
  });
  return rows.length > 0 && section("By domain", table(["Domain", "", "#Tasks", "#Base", "#Refined", "#Gain, 95%", ""], rows));
}

/** @param {any} bill */
function byRole(bill) {
  const rows = [...Object.entries(bill.by_role), ["total", bill.total]].map(([role, spend]) => [role, whole(spend.calls), whole(tokens(spend)), cost(spend)]);
  const unmetered = bill.unmetered_calls > 0 && ` The usage of ${bill.unmetered_calls} calls never arrived whole.`;
  return bill.total.calls > 0 && section("The bill", table(["Role", "#Calls", "#Tokens", "#Cost"], rows), el("p.note", "Discarded attempts are included.", unmetered));
}

/** @param {any} data */
export function overview(data) {
  const { statement, comparisons, report } = data;
  const { conclusion, sentence, scope } = statement;
  /** @type {string[]} */
  const figures = statement.figures;
  /** @type {string[]} */
  const warnings = [...statement.caveats, ...report.warnings, ...data.remarks];
  const earlier = data.is_earlier && el("p.earlier", "This result is from an earlier command. The latest one has none yet.");
  const head = [earlier, conclusion && badge(conclusion), el("h1", sentence), el("p", scope), figures.map((line) => el("p.note", line))];
  return [
    (conclusion || !data.audit) && keyed("verdict", el(`section.verdict.${conclusion ?? "none"}`, ...head, statement.advice && !earlier && advice(statement.advice))),
    data.audit && section("The audit", !conclusion && earlier, data.audit.summary.map((/** @type {string} */ line) => el("p", line)), el("p", link("audit", "See each part"))),
    comparisons.length > 0 && section("Scores", legend(), comparisons.map(comparison)),
    warnings.length > 0 && section("Keep in mind", el("ul", warnings.map((warning) => el("li", warning)))),
    data.diff && section("What changed", diff(data.diff)),
    againstK(report.lines),
    domains(report.lines),
    byRole(data.audit?.bill ?? data.bill),
    el("p.note", [report.title, ...report.flags, `harness2 ${data.version}`].filter(Boolean).join(" · ")),
  ];
}
