//! Things that a job tries, and which of them work.

use super::script::base_runs;
use super::{Project, Role};

/// Each with a name, and a shell command that succeeds if the act does.
pub struct Acts(pub Vec<(&'static str, String)>);

impl Acts {
    /// A script that prints a line for each act that works.
    pub fn script(&self) -> String {
        let lines = self
            .0
            .iter()
            .map(|(name, act)| format!("({act}) > /dev/null 2>&1 && echo 'did:{name}'\n"));
        lines.collect::<String>() + "echo tried:all\n"
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.0.iter().map(|(name, _)| *name).collect()
    }

    #[track_caller]
    pub fn done_in(&self, output: &str) -> Vec<&'static str> {
        super::assert_has(output, "tried:all");
        self.names().into_iter().filter(|name| output.contains(&format!("did:{name}\n"))).collect()
    }

    /// Those that work for the base rollout of a new run.
    #[track_caller]
    pub fn done_by_agent(&self, project: &Project, flags: &str) -> Vec<&'static str> {
        project.model.switch_to(base_runs(&format!("SOLVE\n{}", self.script())));
        project.run(&format!("--seed {} {flags}", fastrand::u32(..))).ok();
        self.done_in(project.model.of(Role::Solver)[1].last_result())
    }
}

/// The shell command that runs Python code.
pub fn python(code: &str) -> String {
    format!("python3 -c {}", shlex::try_quote(code).unwrap())
}
