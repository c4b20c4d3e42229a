//! The end of the demo: one harness from both tasks, tried on ledgers that it has not seen.

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::method::RunContext;
use crate::method::records::Summary;
use crate::study::claim::Claim;
use crate::study::context::Study;
use crate::study::evaluation;
use crate::study::general;
use crate::study::sample::Sample;
use crate::study::setup::Setup;
use crate::study::verdict::Verdict;
use crate::tasks::choice::TaskFilter;
use crate::tasks::kinship::Kinship;

/// The amounts of each ledger, in cents. The last has no negative amount, so the flaw does not show in it.
const LEDGERS: [[i32; 3]; 8] = [
    [12_000, -1_550, 725],
    [4_310, 2_290, -600],
    [-899, 15_075, 3_000],
    [98_040, -25_000, -1_215],
    [5_500, -5_425, 1_999],
    [7_777, 1_203, -4_080],
    [-350, -1_225, 26_010],
    [1_840, 6_395, 270],
];

/// Makes the tasks after the pattern of `ledger-1`, and gives their ids.
pub fn write_tasks(sources: &Path) -> Result<Vec<String>> {
    let pattern = |name: &str| files::read_text(&sources.join("ledger-1").join(name));
    let (brief, check) = (pattern("TASK.md")?, pattern("check.py")?);
    let money = |cents: i32| format!("{:.2}", f64::from(cents) / 100.0);
    let write = |(number, amounts): (usize, [i32; 3])| {
        let id = format!("unseen-{number}");
        let dir = sources.join(&id);
        let rows = amounts.map(|cents| {
            format!("{},{}\n", if cents < 0 { "refund" } else { "sale" }, money(cents))
        });
        files::write(&dir.join("TASK.md"), &brief)?;
        files::write(&dir.join("files/ledger.csv"), format!("entry,amount\n{}", rows.concat()))?;
        files::write(&dir.join("check.py"), check.replace("85.15", &money(amounts.iter().sum())))
            .map(|()| id)
    };
    (1..).zip(LEDGERS).map(write).collect()
}

pub async fn verdict(
    study: &Study<'_>,
    context: &RunContext<'_>,
    settings: &Settings,
) -> Result<Verdict> {
    let Setup { seed, bench, .. } = study.setup;
    let summaries = Summary::all(study.layout)?;
    let distilled = general::distill(context, &summaries).await?;
    let distilled = distilled.ok_or_else(|| Error::failed("no task adopted an edit"))?;
    let harness = general::keep(context, distilled.tree, &summaries, &seed.ancestry)?;
    let (tasks, kinship) = (Vec::from_iter(bench.tasks()), Kinship::of(bench.as_ref())?);
    let (arms, layout) = ([&harness, seed], study.layout.for_evaluations(None));
    let sample = Sample {
        left_out: Vec::new(),
        ..Sample::of(&tasks, &kinship, arms, &TaskFilter::default())
    };
    let evaluation =
        evaluation::evaluate(&study.within(&layout), context.recipe, arms, sample, 1).await;
    Verdict::of(evaluation, (arms, Claim::default()), (study, &kinship), settings)
}
