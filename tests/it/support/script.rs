//! The usual script. The solver drops negative amounts unless its harness has the rule, and every
//! editor adds the rule. Each conversation is one command and one closing reply.

use super::{Reply, Request, Role};

pub const RULE: &str = "Negative amounts count too.";
pub const LESSON: &str = "add a rule on signs to the system prompt";

pub fn standard(request: &Request) -> Reply {
    match (request.role, request.is_first()) {
        (Role::Solver, true) => Reply::shell(solve(request)),
        (Role::Solver, false) => Reply::say("Done."),
        (Role::Judge, _) => Reply::say(r#"{"rationale": "Sound.", "score": 80}"#),
        (Role::BriefWriter, _) => {
            let names = request.prompt.lines().find(|line| line.contains("These new words"));
            Reply::say(format!("<brief>It is wrong. {}</brief>", names.unwrap_or_default()))
        }
        (Role::BriefReviewer, _) => Reply::say("FAIR"),
        (Role::Other | Role::Diagnoser | Role::Shortener, _) => Reply::say("OK"),
        (Role::Selector, true) => Reply::shell("cat context/candidates/*.md"),
        (Role::Selector, false) => Reply::say("<why>It sums.</why>\n```choice\nA\n```"),
        (Role::Reflector, true) => Reply::shell("cat context/adoption.json"),
        (Role::Reflector, false) => Reply::say(format!(
            "<edits>component: system prompt</edits>\n<experience>\ncue: signed amounts\n\
             lesson: {LESSON}\nevidence: the edited runs\nconfidence: high\n</experience>"
        )),
        (_, true) => Reply::shell(format!(
            "cd context; file=$(ls harness/AGENTS.md harness/CLAUDE.md harness/systemprompt.md 2> /dev/null); \
             grep -q '{RULE}' $file || echo '{RULE}' >> $file; \
             cat task.md library/INDEX.md library/harnesses/*/EXPERIENCE.md 2> /dev/null; true"
        )),
        (_, false) => Reply::say("<notes>AGENTS.md: base1 dropped a refund.</notes>"),
    }
}

/// The command that writes the answer.
pub fn solve(request: &Request) -> String {
    let filter = if request.system.contains(RULE) { "" } else { "$1 > 0" };
    format!(
        "awk '{filter} {{ sum += $1 }} END {{ print sum }}' task_folder/files/amounts.txt > output/total.txt"
    )
}

/// The usual script, except where `special` has a reply.
pub fn except(
    special: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    move |request| special(request).unwrap_or_else(|| standard(request))
}

/// The usual script, but the base rollout runs `command`, in which `SOLVE` writes the answer.
pub fn base_runs(command: &str) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let command = command.to_owned();
    except(move |request| {
        let is_base = request.starts(Role::Solver) && !request.system.contains(RULE);
        is_base.then(|| Reply::shell(command.replace("SOLVE", &solve(request))))
    })
}

/// A selector that picks the first candidate which has `line`, or else A.
pub fn picks(line: &str, request: &Request) -> Option<Reply> {
    match (request.role, request.is_first()) {
        (Role::Selector, true) => {
            Some(Reply::shell(format!("grep -lx '{line}' context/candidates/*.md; true")))
        }
        (Role::Selector, false) => {
            let found = request.last_result().split_once("candidates/");
            let id = found.map_or("A", |(_, rest)| &rest[..1]);
            Some(Reply::say(format!("<why>It has {line}.</why>\n```choice\n{id}\n```")))
        }
        _ => None,
    }
}
