//! The end of the demo: one harness from both tasks, tried on ledgers that it has not seen.

use std::path::Path;

use super::eval;
use super::preflight::Ready;
use crate::bench::Inputs;
use crate::error::{Error, Result};
use crate::method::Lab;
use crate::method::records::Summary;
use crate::report::Finding;
use crate::store::files;
use crate::study::evaluation::{self, Sample};
use crate::study::general;

/// In cents. The last has no negative amount, so the flaw does not show in it.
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

pub async fn verdict(ready: &Ready, lab: &Lab<'_>) -> Result<Finding> {
    let seed = eval::seed_of(ready);
    let distilled = general::distill(lab, &Summary::all(lab.layout)?, &seed.ancestry).await?;
    let (harness, _) = distilled.ok_or_else(|| Error::failed("no task adopted an edit"))?;
    let tasks = lab
        .bench
        .tasks()
        .iter()
        .map(|task| Ok((task, Inputs::fingerprint_of(task, lab.bench.answer_keys())?)));
    let (arms, layout) = ([&harness, &seed], lab.layout.for_evaluations(None));
    let sample =
        Sample { left_out: Vec::new(), ..Sample::of(&tasks.collect::<Result<Vec<_>>>()?, arms) };
    let evaluation =
        evaluation::evaluate(&Lab { layout: &layout, ..lab.clone() }, None, arms, &sample.tasks, 1)
            .await;
    let names = ["The distilled harness", "the base"].map(str::to_owned);
    eval::conclude(evaluation, &sample, names, 1)
}
