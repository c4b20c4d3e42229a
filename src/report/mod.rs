//! What a run's records add up to.

mod figures;
mod marks;
pub mod page;
mod sheet;
mod tables;
mod terminal;
mod verdict;
mod warnings;

use std::collections::BTreeMap;

use serde::Serialize;

use self::figures::{Figures, percent};
use self::marks::Marks;
pub use self::marks::Run;
pub use self::verdict::Finding;
use crate::budget::Bill;
use crate::error::Result;
use crate::judge::Raw;
use crate::method::config::Config;
use crate::method::records::Refinement;
use crate::model::Spend;
use crate::settings::Settings;
use crate::store::layout::{Identity, Mode, Protocol};
use crate::trajectory::Outcome;

#[derive(Default, Serialize)]
pub struct Report {
    title: String,
    protocol: Protocol,
    variant: Option<String>,
    seeds: Vec<i64>,
    /// Those that change the method.
    flags: Vec<String>,
    /// The name of the run that `against_variant` compares with.
    against: Option<String>,
    pub lines: Vec<Line>,
    rollout_usage: Spend,
    improver_usage: Spend,
    /// Of the whole runs, in all modes.
    bill: Bill,
    /// The gap between the modes at k=1, where they are two draws of one procedure.
    noise_floor: Option<f64>,
    pub warnings: Vec<String>,
}

/// One k and one mode.
#[derive(Serialize)]
pub struct Line {
    k: usize,
    mode: Mode,
    #[serde(flatten)]
    figures: Figures,
    domains: BTreeMap<String, Figures>,
    judge: Option<String>,
    /// How many criteria went in one call, if more than one did.
    judge_batch: Option<usize>,
    picks: Picks,
    fell_back_stages: usize,
    harnesses: BTreeMap<Refinement, usize>,
    delivered_nothing: usize,
    timed_out: usize,
    /// The command that judges this run, and no other.
    #[serde(skip)]
    judge_command: String,
}

#[derive(Default, Serialize)]
struct Picks {
    finals: usize,
    candidates: usize,
    bases: usize,
}

impl Report {
    /// Adds one k. `runs` differ in their seed alone, and each comes with its rival, if there is one.
    pub fn add(
        &mut self,
        runs: &[(Run, Option<Run>)],
        modes: &[Mode],
        settings: &Settings,
    ) -> Result<()> {
        let Some((Run { config, .. }, rival)) = runs.first() else { return Ok(()) };
        let (identity, own) = (&config.identity, || runs.iter().map(|(run, _)| run));
        self.seeds = own().filter_map(|run| run.config.identity.seed).collect();
        self.title = title(config, &self.seeds);
        (self.protocol, self.variant) = (identity.protocol, identity.variant.clone());
        self.flags = config.recipe.flags();
        self.against = rival.as_ref().map(|rival| rival_name(&rival.config.identity, identity));

        let mut by_mode = Vec::new();
        for &mode in modes.iter().filter(|mode| own().any(|run| run.is_judged(**mode))) {
            let marks: Vec<_> =
                runs.iter().flat_map(|(run, rival)| run.marks(mode, rival.as_ref())).collect();
            let line = Line::new(identity, mode, &marks);
            self.warnings.extend(warnings::of_line(&line, &marks, config, rival.is_some()));
            self.lines.push(line);
            let scores = marks.iter().filter_map(|Marks { summary, refined, .. }| {
                Some(((&summary.task_id, summary.seed), refined.first()?.0.fraction()))
            });
            by_mode.push(scores.collect::<BTreeMap<_, _>>());
        }
        // Under `guarded` both modes may keep the same base rollout, which hides the noise.
        if let (1, Protocol::Paper, [parallel, sequential]) =
            (identity.k, identity.protocol, by_mode.as_slice())
        {
            let gaps =
                parallel.iter().filter_map(|(task, score)| Some(score - sequential.get(task)?));
            self.noise_floor = percent(gaps).map(f64::abs);
        }
        for run in own() {
            self.bill.merge(Bill::load(&run.layout.ledger(), settings)?);
            self.warnings.extend(warnings::of_run(run));
            for summary in &run.summaries {
                let rollouts = summary.rollouts(modes).map(|rollout| rollout.usage);
                self.rollout_usage = self.rollout_usage + rollouts.sum();
                self.improver_usage = self.improver_usage + summary.improver_usage(modes);
            }
        }
        Ok(())
    }
}

fn title(Config { identity, models, .. }: &Config, seeds: &[i64]) -> String {
    let mut title = format!("{} on {}", identity.bench, identity.substrate);
    title.extend((identity.protocol == Protocol::Guarded).then_some(", guarded"));
    title.extend(identity.variant.as_ref().map(|name| format!(", variant {name}")));
    match Vec::from_iter(seeds.iter().map(i64::to_string)).as_slice() {
        [] => {}
        [seed] => title += &format!(", seed {seed}"),
        seeds => title += &format!(", seeds {} pooled by task", seeds.join(", ")),
    }
    format!("{title}: solver {}, improver {}", models.executor, models.improver)
}

fn judge_command(run: &Identity) -> String {
    format!("harness2 judge {}", run.flags())
}

fn rival_name(rival: &Identity, own: &Identity) -> String {
    match rival.protocol == own.protocol {
        true => rival.variant.clone().unwrap_or_else(|| "default".to_owned()),
        false => rival.protocol.to_string(),
    }
}

impl Line {
    fn new(identity: &Identity, mode: Mode, marks: &[Marks]) -> Self {
        let mut by_domain = BTreeMap::<_, Vec<_>>::new();
        marks
            .iter()
            .for_each(|marks| by_domain.entry(&marks.summary.domain).or_default().push(marks));
        let figures = |marks: &[&Marks]| Figures::of(&identity.bench, marks);
        let mut line = Self {
            k: identity.k,
            mode,
            figures: figures(&Vec::from_iter(marks)),
            domains: by_domain
                .into_iter()
                .map(|(domain, marks)| (domain.to_owned(), figures(&marks)))
                .collect(),
            judge: measurements(marks).find_map(|raw| raw.judge.clone()),
            judge_batch: measurements(marks).find_map(|raw| raw.judge_batch),
            picks: Picks::default(),
            fell_back_stages: 0,
            harnesses: BTreeMap::new(),
            delivered_nothing: 0,
            timed_out: 0,
            judge_command: judge_command(identity),
        };
        for Marks { summary, .. } in marks {
            let record = &summary.modes[&mode];
            line.fell_back_stages += record.fell_back.len();
            if let Some(refinement) = record.refinement {
                *line.harnesses.entry(refinement).or_default() += 1;
            }
            let Some(answer) = summary.answer(mode) else { continue };
            match (answer.chosen_is_base, record.finals.contains(&answer.chosen_label)) {
                (true, _) => line.picks.bases += 1,
                (false, true) => line.picks.finals += 1,
                (false, false) => line.picks.candidates += 1,
            }
            line.delivered_nothing += usize::from(!answer.delivered);
            line.timed_out += usize::from(answer.outcome == Outcome::TimedOut);
        }
        line
    }
}

/// How each score was made, those of the other arms included.
fn measurements<'a>(marks: &'a [Marks]) -> impl Iterator<Item = &'a Raw> {
    marks
        .iter()
        .flat_map(|marks| [&marks.refined, &marks.base, &marks.control, &marks.rival])
        .flatten()
        .map(|(score, _)| &score.raw)
}
