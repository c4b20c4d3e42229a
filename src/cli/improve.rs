//! `harness2 improve`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;

use super::exit::Status;
use super::flags::{self, ProjectFlags, Variant};
use super::mine::MiningFlags;
use super::output::PageFlag;
use super::session::{TaskFlags, WorkFlags};
use super::{output, recipe};
use crate::base::console;
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::{Identity, Layout, Mode, Protocol};
use crate::method::config::Config;
use crate::method::recipe::Recipe;
use crate::report::{Query, Statement, climb};
use crate::study::climb::Round;
use crate::study::improve::next::Next;
use crate::study::improve::{Improve, Split, Terms, forecast};
use crate::study::mine::{Origin, first_tasks};
use crate::study::{Claim, Destination, Goal, Study, setup};
use crate::tasks::benchmark::BenchName;
use crate::tasks::choice::Chosen;
use crate::tasks::split::Part;

/// More rounds at once would mostly mend the same causes twice.
const MAX_WINDOW: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    /// Also write the harness to this folder, whatever the verdict
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Write into a folder that is not empty; only harness files are replaced
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    bench: ProjectFlags,
    /// What the new harness is to gain
    #[arg(long, ignore_case = true, default_value = "quality")]
    goal: Goal,
    /// With --goal cost: be no worse than your harness is on this dearer model
    #[arg(long, value_name = "MODEL")]
    against_model: Option<String>,
    /// The loss, in points, that the verdict is to rule out [default with --goal cost: 10]
    #[arg(long, value_name = "POINTS", value_parser = flags::margin)]
    margin: Option<f64>,
    /// Pairs of proposers in each round
    #[arg(long, default_value = "1", value_parser = flags::k)]
    k: usize,
    /// Rollouts of each harness on each held-out task
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::k)]
    repeats: usize,
    /// End the search after so many rounds
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,
    /// The most rollouts of the whole run, the verdict's included
    #[arg(long, value_name = "N")]
    max_rollouts: Option<NonZeroUsize>,
    /// Go on from the last adopted harness and its record, and hold out tasks that no verdict has seen
    #[arg(long)]
    next: bool,
    /// Tell the improver what to aim for or to leave alone
    #[arg(long, value_name = "TEXT|FILE")]
    guidance: Option<String>,
    /// Show the improver the checks' results on the tasks that it learns from
    #[arg(long)]
    use_checks: bool,
    /// Rounds under way at once [default: as many as --jobs, up to 6]
    #[arg(long, value_name = "N")]
    window: Option<NonZeroUsize>,
    /// The name of its run, to keep several side by side [default: improve; with --goal cost, cost]
    #[arg(long, value_name = "NAME", value_parser = flags::variant)]
    variant: Option<Variant>,
    #[command(flatten)]
    tasks: TaskFlags,
    /// Show the split, what it could detect and what it will take, and spend nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    page: PageFlag,
    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    mining: MiningFlags,
}

pub async fn improve(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (name, program, settings, seed) = &args.bench.resolve(None, settings)?;
    let is_for_cost = args.goal == Goal::Cost;
    if args.against_model.is_some() && !is_for_cost {
        return Err(Error::new(Kind::Usage, "--against-model is for finding a cheaper agent")
            .hint("add --goal cost"));
    }
    let margin = args.margin.or(is_for_cost.then_some(Claim::USUAL_MARGIN));
    let usual_name = if is_for_cost { "cost" } else { "improve" };
    let identity = Identity {
        k: args.k,
        protocol: Protocol::Guarded,
        variant: args.variant.map_or(Some(usual_name.to_owned()), |it| it.0),
        ..Identity::plain(name.as_str(), program.as_str())
    };
    let layout = Layout::new(&settings.runs_dir(), identity);
    let guidance = args.guidance.map(|given| recipe::guidance(&given, settings)).transpose()?;
    let check_destination = |layout: &Layout, settings: &Settings| {
        args.to
            .as_ref()
            .map(|to| Destination::check(to, args.force, (layout, *program), settings))
            .transpose()
    };
    if !args.next {
        check_destination(&layout, settings)?;
    }
    let (started, mut settings) = (Instant::now(), settings.clone());
    let lacks_tasks =
        *name == BenchName::Custom && !args.next && first_tasks::are_needed(&settings.tasks_dir());
    let project = args
        .bench
        .project
        .as_ref()
        .filter(|dir| lacks_tasks && settings.expand(dir).join(".git").exists());
    if let Some(project) = project {
        if args.dry_run {
            let words = "It would first mine tasks from the repository, with up to a quarter of the cap. The cost can be forecast once mining has ended.";
            console::result(json, &json!({"mines": true}), words);
            return Ok(Status::Success);
        }
        let origin = Origin::open(&settings.expand(project).to_string_lossy(), &settings)?;
        args.mining
            .mine_for((&layout, &args.work), (&origin, *program), args.tasks.max_tasks, &settings)
            .await?;
        settings = name.for_jobs(settings);
    }
    let settings = &settings;
    // It takes the lock of `run`, since it refines as that does.
    let (setup, mut options) = args.work.prepare_with_rival(
        "run",
        (*name, *program),
        args.against_model.as_deref(),
        settings,
    )?;
    if project.is_some() {
        options.caps.seconds = options
            .caps
            .seconds
            .map(|seconds| (seconds - started.elapsed().as_secs_f64()).max(0.0));
    }
    let setup = setup.with_seed(seed.clone());
    let Next { layout, seed, earlier, used } = match args.next {
        true => Next::after(&layout, &setup, settings)?,
        false => Next::first(layout),
    };
    seed.iter().for_each(|seed| console::talk(format!("Going on from {}.", seed.name(settings))));
    let (setup, destination) = (setup.with_seed(seed), check_destination(&layout, settings)?);
    let bench = setup.bench.as_ref();
    let filter = args.tasks.filter(*name, bench, Part::All)?;
    let split = Split::of(bench, &filter, &layout, &setup.seed, &used).map_err(|error| match args.next {
        true => error.hint("--next holds out only tasks that are new; add some, such as with `harness2 mine commits`"),
        false => error,
    })?;
    let window = args
        .window
        .or_else(|| Config::recorded_window(&layout))
        .or(NonZeroUsize::new(options.slots.min(MAX_WINDOW)));
    let recipe = Recipe { use_checks: args.use_checks, guidance, window, ..Recipe::default() };
    recipe.check(bench, split.train[0], program.surface())?;
    setup::require_judges_price(setup.judge.as_ref(), bench, &options.caps)?;
    let terms = Terms {
        claim: Claim { goal: args.goal, margin, ..Claim::default() },
        rivals_price: setup.rivals_price(settings),
        repeats: args.repeats,
        rounds: args.rounds.map(Into::into),
        max_rollouts: args.max_rollouts.map(Into::into),
    };
    terms.shares(split.test.len(), args.k)?;

    console::say(json, climb::split(&split, margin));
    if args.dry_run {
        let forecast = forecast::of(&setup, (&split, &layout), terms, &options, settings)?;
        let (mut record, (learn, gate)) = (json!(forecast), split.learn_and_gate());
        for (part, tasks) in
            [("learn", &learn), ("gate", &gate), ("train", &split.train), ("test", &split.test)]
        {
            record[part] = tasks.iter().map(|task| task.id.as_str()).collect();
        }
        console::result(json, &record, climb::forecast(&forecast));
        return Ok(Status::Success);
    }

    let study = Study::open(&setup, &layout, settings, options).await?;
    let chosen = Chosen { split: Part::Train, ..filter.record(split.train.iter().copied()) };
    let config = study.begin_run(&study.refining(&recipe, &[Mode::Parallel]), chosen).await?;
    let listener = &|round: &Round| console::say(json, climb::round(round));
    let made_for = args.bench.made_for(*name);
    let improve = Improve {
        study: &study,
        recipe: &recipe,
        split: &split,
        terms,
        made_for,
        earlier,
        listener,
    };
    let verdict = improve.run(destination, settings).await?;
    let path = output::word_verdict(&verdict, &layout)?;
    drop(study);

    let statement = Statement::of(&verdict);
    let advice = statement.advice.as_ref().map(ToString::to_string).unwrap_or_default();
    let spent = format!("Spent in all: {}. Record: {}", verdict.bill.total, settings.show(&path));
    let words = format!("\n{statement}\n\n{}\n{spent}\n{advice}", verdict.diff);
    console::result(json, &verdict, words);
    let page = Query::of(&config, settings).page(settings);
    args.page.write(page, layout.verdict_page(), settings);
    output::status_of(verdict)
}
