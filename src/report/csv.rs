//! The report as CSV: a row for each k, mode, domain and comparison.

use super::figures::Against;
use super::totals::Report;
use crate::base::text;
use crate::study::Comparison;

const COLUMNS: [&str; 23] = [
    "k",
    "mode",
    "domain",
    "graded",
    "ungraded",
    "score",
    "checks_seen",
    "against",
    "tasks",
    "base",
    "refined",
    "difference",
    "interval_low",
    "interval_high",
    "p",
    "wins",
    "ties",
    "losses",
    "verdict",
    "base_usd",
    "refined_usd",
    "base_tokens",
    "refined_tokens",
];

impl Report {
    pub fn to_csv(&self) -> String {
        let mut rows = vec![COLUMNS.map(str::to_owned).to_vec()];
        for line in &self.lines {
            let domains = line.domains.iter().map(|(name, figures)| (as_text(name), figures));
            for (domain, figures) in [(String::new(), &line.figures)].into_iter().chain(domains) {
                let head = vec![
                    line.k.to_string(),
                    line.mode.to_string(),
                    domain,
                    figures.graded.to_string(),
                    figures.ungraded.to_string(),
                    figure(figures.score),
                    figures.checks_seen.to_string(),
                ];
                let mut tails: Vec<_> = figures.comparisons().map(cells).collect();
                if tails.is_empty() {
                    tails.push(vec![String::new(); COLUMNS.len() - head.len()]);
                }
                rows.extend(tails.into_iter().map(|tail| [head.clone(), tail].concat()));
            }
        }
        let mut writer = csv::Writer::from_writer(Vec::new());
        rows.iter()
            .try_for_each(|row| writer.write_record(row))
            .expect("the rows are of one length");
        text::decode(&writer.into_inner().expect("it writes to memory"))
    }
}

fn cells((against, comparison): (Against, &Comparison)) -> Vec<String> {
    let Comparison { tasks, base, refined, paired, base_cost, refined_cost, .. } = comparison;
    let [low, high] = paired.interval;
    let against = match against {
        Against::Base => "base",
        Against::BaseOnAllPass => "base-all-pass",
        Against::Control => "control",
        Against::Variant => "variant",
    };
    let mut cells = vec![against.to_owned(), tasks.to_string()];
    cells.extend([*base, *refined, paired.difference, low, high].map(Some).map(figure));
    cells.push(paired.p.to_string());
    cells.extend([paired.wins, paired.ties, paired.losses].map(|count| count.to_string()));
    cells.push(paired.verdict.to_string());
    cells.extend([base_cost.usd, refined_cost.usd].map(figure));
    cells.extend([base_cost.tokens, refined_cost.tokens].map(|tokens| tokens.to_string()));
    cells
}

fn figure(value: Option<f64>) -> String {
    value.map(|value| ((value * 1e6).round() / 1e6).to_string()).unwrap_or_default()
}

/// A spreadsheet runs a cell that starts like a formula.
fn as_text(name: &str) -> String {
    let name = text::one_line(name);
    if name.starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}
