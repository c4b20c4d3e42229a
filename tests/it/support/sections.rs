//! A project whose instructions have many sections, of which a few decide whether the agent passes.

use super::project::Ran;
use super::world::add_tasks;
use super::{Project, Reply, Request, Role};

pub const HARM: &str = "Round everything down.";
/// The tasks with an even number need it.
pub const HELP: &str = "Keep the signs.";

/// Each call is billed by the length of its system prompt.
pub fn script(request: &Request) -> Reply {
    let reply = match request.starts(Role::Solver) {
        true => {
            let number = request.prompt.rsplit("Case ").next().unwrap().split('.').next().unwrap();
            let is_helped =
                number.parse::<usize>().unwrap() % 2 == 1 || request.system.contains(HELP);
            let passes = is_helped && !request.system.contains(HARM);
            Reply::shell(format!(
                "echo {} >output/result.txt",
                if passes { "fine" } else { "wrong" }
            ))
        }
        false => Reply::say("Done."),
    };
    Reply::Costing(request.system.len() as u64 / 4, Box::new(reply))
}

/// So many sections of padding, with each of `rules` in one of them.
pub fn instructions(sections: usize, rules: &[&str]) -> String {
    let section = |number: usize| {
        let rule = rules.get(number / 3).filter(|_| number % 3 == 2).unwrap_or(&"");
        format!("## Part {number}\n\n{rule}{}\n\n", " Be thorough about it.".repeat(30))
    };
    (0..sections).map(section).collect()
}

/// The project is the working folder, and a repository with one commit.
pub fn project(tasks: usize, instructions: &str) -> Project {
    let mut project = Project::empty("native", script);
    project.set("HARNESS2_SUBSTRATE", "native");
    project.write("custom_tasks/task.toml", "check = 'grep -qx fine result.txt'");
    project.write("AGENTS.md", instructions);
    project.write(".gitignore", "runs/\n");
    project.write("harness2.toml", "[prices.\"mock/m\"]\ninput = 1\noutput = 1\n[prices.\"mock/dear\"]\ninput = 10\noutput = 10\n");
    add_tasks(&project, 0..tasks);
    project.set("HARNESS2_TRUST", "1").commit_all("");
    project
}

pub fn shell(project: &Project, steps: &str) -> String {
    Ran::from(project.command("sh").args(["-ec", steps]).output().unwrap()).ok().stdout
}
