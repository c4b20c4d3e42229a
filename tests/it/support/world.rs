//! A simulated workplace, played by the scripted model. Each task has one cause of failure, which a
//! rule in the harness may mend. The solver passes by chance, and the editor's rules are useful,
//! needless or harmful by chance.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use super::{Project, Reply, Request, Role};

const CAUSES: [&str; 10] =
    ["dates", "units", "signs", "order", "blanks", "twins", "quotes", "zones", "limits", "cases"];
const SYMPTOM: &str = "trips over ";
/// Starts a request for a whole new text, as optimizers without an agent make it.
pub const REWRITE: &str = "Rewrite:";
pub const SEED: &str = "Do the work.\n";

#[derive(Clone, Copy)]
pub struct World {
    pub seed: u64,
    /// How many tasks in a hundred have each cause.
    pub weights: &'static [u32],
    /// The chance of a pass without the rule for the task's cause, and with it.
    pub chances: [f64; 2],
    /// The chances that an edit mends its cause, and that it does harm.
    pub useful: f64,
    pub harmful: f64,
    /// Harm takes 18% off every task's chance, and not three quarters off one cause's.
    pub has_broad_harm: bool,
    /// One harness always does the same on one task, so that a killed rollout changes nothing.
    pub is_steady: bool,
}

impl World {
    /// Edits mend and break at the rates that AutoSaddler reports for prose: 58% and 17%.
    pub const FEW_CAUSES: Self = Self {
        seed: 0,
        weights: &[40, 25, 15, 10, 10],
        chances: [0.2, 0.9],
        useful: 0.58,
        harmful: 0.17,
        has_broad_harm: false,
        is_steady: false,
    };

    fn coin(&self, about: impl Hash) -> f64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, about).hash(&mut hasher);
        hasher.finish() as f64 / u64::MAX as f64
    }

    fn some_cause(&self, about: impl Hash) -> &'static str {
        let mut left = 100.0 * self.coin(about);
        let reached = self.weights.iter().position(|weight| {
            left -= f64::from(*weight);
            left < 0.0
        });
        CAUSES[reached.unwrap_or(0)]
    }

    fn chance(&self, harness: &str, cause: &str) -> f64 {
        let harm = match self.has_broad_harm {
            true => 0.82_f64.powi(harness.matches("Skip the").count() as i32),
            false => 0.25_f64.powi(harness.contains(&format!("Skip the {cause}")).into()),
        };
        self.chances[usize::from(harness.contains(&format!("Mind the {cause}")))] * harm
    }

    /// The score that the harness would get on endless tasks.
    pub fn worth(&self, harness: &str) -> f64 {
        self.weights
            .iter()
            .zip(CAUSES)
            .map(|(weight, cause)| f64::from(*weight) * self.chance(harness, cause))
            .sum()
    }

    /// One rule for one of the failures in `evidence`, or none if it shows no failure.
    fn rule(&self, evidence: &str, role: &str) -> String {
        let seen = Vec::from_iter(
            evidence
                .split(SYMPTOM)
                .skip(1)
                .filter_map(|rest| CAUSES.into_iter().find(|it| rest.starts_with(it))),
        );
        let coin = |what: &str| self.coin((what, evidence, role));
        let Some(cause) = seen.get((coin("which") * seen.len() as f64) as usize) else {
            return String::new();
        };
        let verb = if coin("useful") < self.useful { "Mind" } else { "Note" };
        let rest = if coin("harmful") < self.harmful { "Skip" } else { "Scan" };
        // Neither its length nor its place gives a rule's worth away.
        let filler = " Really.".repeat((coin("length") * 4.0) as usize);
        format!(
            "{verb} the {cause}. {rest} the {}.{filler}\n",
            self.some_cause(("other", evidence, role))
        )
    }

    fn solve(&self, request: &Request, draws: &Mutex<HashMap<(String, String), u32>>) -> String {
        let task =
            request.prompt.rsplit("Case ").next().unwrap().split('.').next().unwrap().to_owned();
        let rules = String::from_iter(
            request
                .system
                .lines()
                .filter(|line| line.contains(". Skip the") || line.contains(". Scan the")),
        );
        let mut draws = draws.lock().unwrap();
        let draw = draws.entry((task.clone(), rules.clone())).or_default();
        *draw += u32::from(!self.is_steady);
        let cause = self.some_cause(&task);
        let passes = self.coin((&task, &rules, *draw)) < self.chance(&rules, cause);
        format!(
            "echo {} >output/result.txt",
            if passes { "fine".to_owned() } else { format!("{SYMPTOM}{cause}") }
        )
    }

    /// The diagnoser takes one failure in five for another cause's.
    fn diagnose(&self, listing: &str) -> String {
        let named = listing.lines().filter_map(|line| {
            let (number, cause) = (line.split('/').nth(2)?, line.rsplit(' ').next()?);
            let cause =
                if self.coin((listing, line)) < 0.2 { self.some_cause(line) } else { cause };
            Some(format!(
                "<cause promise=\"3\" failures=\"{number}\">It mistakes the {cause}</cause>\n"
            ))
        });
        named.collect()
    }

    pub fn script(self) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
        const FILE: &str = "context/harness/AGENTS.md";
        let draws = Mutex::default();
        move |request| {
            let (seen, role) =
                (request.last_result(), request.prompt.lines().next().unwrap_or_default());
            let add = |lines: &str| Reply::shell(format!("printf %s '{lines}' >>{FILE}"));
            match (request.role, request.results.len()) {
                (Role::Solver, 0) => Reply::shell(self.solve(request, &draws)),
                (Role::Other, _) if role.starts_with(REWRITE) => {
                    let (text, evidence) =
                        request.prompt.split_once('\n').unwrap().1.split_once('\0').unwrap();
                    Reply::say(format!("```\n{}\n{}```", text.trim(), self.rule(evidence, role)))
                }
                (Role::General | Role::Domain, 0) => Reply::shell(format!(
                    "cd context; cat task.md edits.md ../{FILE} 2>&-; grep -rh '{SYMPTOM}' deliverables related 2>&-; true"
                )),
                (Role::General | Role::Domain, 1) => add(&self.rule(seen, role)),
                // The composer takes the rules whose runs went well, and the distiller all that were adopted.
                (Role::Composer, 0) => Reply::shell(format!(
                    "for it in context/pool/*; do grep -q '{SYMPTOM}' $it/produced.md || sed -n '/^+[MN]/s/^+//p' $it/harness.diff >>{FILE}; done"
                )),
                (Role::Distiller, 0) => Reply::shell(format!(
                    "sed -n '/^+[MN]/s/^+//p' context/adopted/*/harness.diff | sort -u -k3,3 >>{FILE}"
                )),
                (Role::Shortener, 0) => Reply::shell(format!("grep -c . {FILE}")),
                (Role::Shortener, 1) => {
                    let rules: f64 =
                        seen.split_whitespace().find_map(|word| word.parse().ok()).unwrap_or(1.0)
                            - 1.0;
                    Reply::shell(format!(
                        "sed -i {}d {FILE}",
                        2 + (self.coin(&request.prompt) * rules) as usize
                    ))
                }
                (Role::Diagnoser, 0) => {
                    Reply::shell(format!("grep '{SYMPTOM}' context/failures/*/produced.md"))
                }
                (Role::Diagnoser, _) => Reply::say(self.diagnose(seen)),
                (Role::Selector, 0) => Reply::shell("grep -lx fine context/candidates/*.md; true"),
                (Role::Selector, _) => Reply::say(format!(
                    "```choice\n{}\n```",
                    seen.split_once("candidates/").map_or("A", |it| &it.1[..1])
                )),
                (Role::Reflector, _) => Reply::say(
                    "<experience>\ncue: any\nlesson: add a rule\nevidence: the runs\n</experience>",
                ),
                _ => Reply::say("Done."),
            }
        }
    }

    pub fn project(self, tasks: usize) -> Project {
        let mut project = Project::empty("native", self.script());
        project.write(
            "custom_tasks/task.toml",
            "check = 'grep -qx fine result.txt || ! cat result.txt'",
        );
        project.seed(&[("AGENTS.md", SEED)]);
        add_tasks(&project, 0..tasks);
        project
    }
}

pub fn add_tasks(project: &Project, numbers: std::ops::Range<usize>) {
    numbers.for_each(|number| {
        project.write(&format!("custom_tasks/work/{number}/TASK.md"), format!("Case {number}.\n"))
    });
}
