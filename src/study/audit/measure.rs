//! `audit --measure`: runs the tests that the search asks for, and then the verdict on the leaner harness.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::record::{Audit, Finding, Tested};
use super::search::{Batch, Search, Test};
use super::usage::Usage;
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::stats::LEAST_DIFFERING;
use crate::base::store::hash::Key;
use crate::base::store::layout::Layout;
use crate::base::store::{FormatVersion, files};
use crate::base::{console, text};
use crate::formats::harness::export::Learned;
use crate::formats::harness::parts;
use crate::gateway::budget::{Amount, Bill};
use crate::method::recipe::Recipe;
use crate::runtime::Options;
use crate::study::claim::{Claim, Goal};
use crate::study::context::Study;
use crate::study::harness::{Destination, Harness};
use crate::study::improve::Split;
use crate::study::sample::Sample;
use crate::study::setup::{Setup, require_judges_price};
use crate::study::verdict::{MadeFor, Verdict};
use crate::study::{evaluation, history};
use crate::tasks::Task;
use crate::tasks::choice::TaskFilter;

/// With fewer tasks, all are needed for the tests and none is held out.
const LEAST_TO_SEAL: usize = 16;
/// With fewer rollouts no part can be shown to matter. Without a limit of the user's, there are at most the second many.
const ROLLOUTS: [usize; 2] = [36, 400];
/// A harness with fewer parts needs about as many tests as one with these.
const FEW_PARTS: usize = 12;

/// What an audit has decided. A resumed command keeps to it, so that a retried test makes no other one needless.
#[derive(Default, Serialize, Deserialize)]
struct Plan {
    format_version: FormatVersion,
    /// The fingerprint of the tasks.
    basis: String,
    /// As it was at the start, since the audit's own rollouts would change it.
    usage: Usage,
    batches: Vec<Batch>,
}

/// Where the leaner harness goes, and what its verdict is to show.
pub struct Leaner {
    pub destination: Destination,
    pub margin: f64,
    pub made_for: MadeFor,
}

pub struct Measure<'a> {
    setup: &'a Setup,
    /// `test` is empty where there are too few tasks to hold any out.
    pub split: Split<'a>,
    /// The places, among the audit's parts, of those that may be left out.
    pub tested: Vec<usize>,
    /// The most rollouts of the tests.
    pub rollouts: usize,
    pub layout: Layout,
}

impl<'a> Measure<'a> {
    /// Plans the tests of the setup's seed, which costs nothing.
    pub fn new(
        setup: &'a Setup,
        audit: &Audit,
        filter: &TaskFilter,
        rollouts: Option<usize>,
        settings: &Settings,
    ) -> Result<Self> {
        let name = setup.solver.key().with("audit").with(setup.seed.tree.fingerprint()).finish();
        let layout =
            Layout::new(&settings.runs_dir(), setup.identity()).for_evaluations(Some(&name));
        // No job is ever run in this layout, so the split stays the same when the command is resumed.
        let unused = layout.for_evaluations(Some("split"));
        let mut split = Split::with_any_sizes(
            setup.bench.as_ref(),
            filter,
            &unused,
            &setup.seed,
            &Learned::default(),
        )?;
        let tasks = split.train.len() + split.test.len();
        if split.train.is_empty() || tasks < LEAST_TO_SEAL && filter.split.is_none() {
            split.train.append(&mut split.test);
        }
        let tested =
            Vec::from_iter((0..audit.parts.len()).filter(|it| !audit.parts[*it].part.is_fixed));
        if tested.is_empty() {
            let hint = match audit.parts.is_empty() {
                true => "write some with `harness2 improve`",
                false => "unlock some in harness2.locked",
            };
            return Err(Error::fatal("the harness has no part that may be left out").hint(hint));
        }
        if rollouts.is_some_and(|most| most < ROLLOUTS[0]) {
            return Err(Error::new(
                Kind::Usage,
                "--max-rollouts is too low to show that a part matters",
            )
            .hint(format!("give at least {}", ROLLOUTS[0])));
        }
        // With the verdict, this is half of what leaving out each part in turn would take.
        let usual = (tested.len().max(FEW_PARTS) + 1) * tasks / 2 - 2 * split.test.len();
        let rollouts = rollouts.unwrap_or(usual.clamp(ROLLOUTS[0], ROLLOUTS[1])) / 2 * 2;
        Ok(Self { setup, split, tested, rollouts, layout })
    }

    /// The tasks for the verdict on the leaner harness.
    pub fn verdict_tasks(&self) -> &[&'a Task] {
        if self.split.test.is_empty() { &self.split.train } else { &self.split.test }
    }

    /// Adds the findings to `audit`. If a `leaner` harness is wanted, it writes that and gives it a verdict.
    pub async fn run(
        &self,
        audit: &mut Audit,
        leaner: Option<Leaner>,
        settings: &Settings,
        options: Options,
    ) -> Result<()> {
        let Self { setup, layout, .. } = self;
        require_judges_price(setup.judge.as_ref(), setup.bench.as_ref(), &options.caps)?;
        let study = Study::open(setup, layout, settings, options).await?;
        study.rollouts().clear_containers().await?;
        study.rollouts().require_valid(&setup.seed.tree, &setup.seed.name(settings)).await?;
        let reserve =
            leaner.as_ref().map_or(0, |_| 2 * self.verdict_tasks().len().min(2 * LEAST_DIFFERING));
        let basis =
            Key::of([&self.split.fingerprint, &self.split.train.len().to_string()]).finish();
        let stored =
            files::read_json::<Plan>(&layout.audit_plan())?.filter(|plan| plan.basis == basis);
        let usage = || audit.usage(&setup.seed.tree, &self.split.test, settings);
        let plan = stored.unwrap_or_else(|| Plan { basis, usage: usage(), ..Plan::default() });
        audit.set_usage(&plan.usage);
        let mut tested = self.test(&study, audit, plan, reserve).await?;
        if let Some(leaner) = leaner {
            match self.judge(&study, audit, leaner, settings).await {
                // The findings are paid for, and stand without the verdict.
                Err(cap) if cap.is_capped() => {
                    (tested.stopped, tested.cap) = (Some(cap.message.clone()), Some(cap))
                }
                verdict => audit.verdict = verdict?,
            }
        }
        audit.measured = Some(Tested { bill: study.runtime.bill(), ..tested });
        Ok(())
    }

    /// Keeps the price of `reserve` rollouts for the verdict.
    async fn test(
        &self,
        study: &Study<'_>,
        audit: &mut Audit,
        mut plan: Plan,
        reserve: usize,
    ) -> Result<Tested> {
        let (seed, tasks, runtime) = (&self.setup.seed, &self.split.train, &study.runtime);
        let coins = u64::from_str_radix(&Key::of([seed.tree.fingerprint()]).finish(), 16)
            .unwrap_or_default();
        // A resumed command must not toss the same coins again.
        let mut search =
            Search::new(self.tested.len(), tasks.len(), coins ^ plan.batches.len() as u64);
        let (mut unscored, mut cap, mut scored) = (BTreeMap::new(), None, 0);
        for number in 0.. {
            if cap.is_some() || search.tests >= self.rollouts / 2 {
                break;
            } else if number == plan.batches.len() {
                plan.batches
                    .extend(Some(search.plan(self.rollouts / 2)).filter(|it| !it.tests.is_empty()));
                files::write_json(&self.layout.audit_plan(), &plan)?;
            }
            let Some(planned) = plan.batches.get(number) else { break };
            let (first, tests) = (search.tests + 1, &planned.tests);
            search.begin(planned);
            let arm = |left_out: &Vec<usize>| Harness {
                tree: parts::without(
                    &seed.tree,
                    left_out.iter().map(|it| &audit.parts[self.tested[*it]].part),
                ),
                ..seed.clone()
            };
            let arms = |test: &Test| (tasks[test.task], test.left_out.each_ref().map(arm));
            let pairs = Vec::from_iter(tests.iter().map(arms));
            let batch =
                evaluation::each_with_own_arms(study, &Recipe::default(), &pairs, first).await;
            batch
                .done
                .iter()
                .for_each(|(_, (place, pair))| search.add(&tests[*place], pair.scores));
            scored += batch.done.len();
            unscored.extend(
                batch.faults.into_iter().map(|(task, fault)| (task.id.clone(), fault.with_hint())),
            );
            cap = match batch.stop {
                Some(stop) if !stop.is_capped() || scored == 0 => return Err(stop),
                stop => stop,
            };
            if scored == 0 && unscored.len() == tasks.len() {
                break;
            }
            runtime.set_reserve(runtime.price_of_scored_rollout().times(reserve as f64));
        }
        for (place, record) in self.tested.iter().zip(search.parts) {
            let finding = record
                .is_harmful
                .map(|harms| if harms { Finding::Harmful } else { Finding::Helpful });
            audit.parts[*place].findings.extend(finding);
            audit.parts[*place].tests = Some(record.tally);
        }
        let stopped = cap.as_ref().map(|cap: &Error| cap.message.clone());
        Ok(Tested {
            tasks: tasks.len(),
            rollouts: 2 * scored,
            unscored,
            stopped,
            bill: Bill::default(),
            cap,
        })
    }

    /// `None` if nothing has been taken out.
    async fn judge(
        &self,
        study: &Study<'_>,
        audit: &mut Audit,
        Leaner { destination, margin, made_for }: Leaner,
        settings: &Settings,
    ) -> Result<Option<Verdict>> {
        let (seed, kinship) = (&self.setup.seed, &self.split.kinship);
        let learned = kinship.learned(self.split.train.iter().copied());
        let leaner = audit.write_leaner(seed, learned, &destination, &self.layout)?;
        if leaner.tree == seed.tree {
            return Ok(None);
        }
        let arms = [&leaner, seed];
        let sample = Sample::of(self.verdict_tasks(), kinship, arms, &TaskFilter::default());
        console::talk(format!(
            "Evaluating the leaner harness on {}.",
            text::count(sample.tasks.len(), "task")
        ));
        study.runtime.begin_step("Evaluating the leaner harness");
        study.runtime.hold_back(Amount::default());
        let evaluation = evaluation::evaluate(study, &Recipe::default(), arms, sample, 1).await;
        let claim = Claim { goal: Goal::Leaner, margin: Some(margin), ..Claim::default() };
        let mut verdict = Verdict::of(evaluation, (arms, claim), (study, kinship), settings)?;
        verdict.made_for = Some(made_for);
        history::keep(verdict, &self.layout).map(Some)
    }
}
