//! The manual against the program.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::project::{KEY, Ran};
use crate::support::script::except;
use crate::support::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn the_readmes_commands_run_as_written() {
    let mut project = Project::empty(
        "native",
        except(|request| {
            request.starts(Role::Solver).then(|| Reply::shell("echo 1 > output/answer.txt"))
        }),
    );
    let (url, built) =
        (project.model.url.clone(), Path::new(env!("CARGO_BIN_EXE_harness2")).parent().unwrap());
    project
        .put_on_path(built)
        .set("HARNESS2_SOLVER_MODEL", "anthropic/claude-sonnet-5")
        .set("ANTHROPIC_BASE_URL", &url);
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    let blocks: String =
        readme.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    // This test is `cargo test`, and runs what it has built. The key is what the user would paste.
    let cargo = r#"cargo() { case "$*" in "run -- "*) harness2 "${@:3}";; test | "install --locked --path .") ;; *) return 1;; esac; }"#;
    let script = format!(
        "set -ex -o pipefail\n{cargo}\n{} <<< {KEY}",
        format_args!("{{\n{}}}", blocks.replace(" && ", "\n"))
    );
    let ran = Ran::from(project.command("bash").args(["-c", &script]).output().unwrap()).ok();
    assert_eq!(
        ran.stderr.lines().filter(|line| line.starts_with("+ harness2 ")).count(),
        blocks.matches("harness2 ").count() + 1
    );
    assert!(
        project.path("my-project/my-harness/AGENTS.md").exists()
            && project.path("my-project/report.html").exists()
    );
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let (link, not_in_anchor) =
        (Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap(), Regex::new(r"[^\w -]").unwrap());
    let mut pages = files_under(&root().join("docs"));
    pages.extend(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| root().join(name)));
    for page in pages.iter().filter(|page| page.extension().is_some_and(|kind| kind == "md")) {
        for found in link.captures_iter(&fs::read_to_string(page).unwrap()) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.parent().unwrap().join(&found[1])
            };
            let has = |anchor: regex::Match| {
                let text = fs::read_to_string(&target).unwrap();
                let mut titles = text
                    .lines()
                    .filter(|line| line.starts_with('#'))
                    .map(|line| not_in_anchor.replace_all(line, "").trim().to_lowercase());
                titles.any(|title| title.replace(' ', "-") == anchor.as_str())
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let project = Project::empty("native", standard);
    project.write("completions", project.harness2("completions Bash").ok().stdout);
    let ask = "source completions; COMP_WORDS=(harness2 report --ht); COMP_CWORD=2; _harness2 harness2 --ht report; echo $COMPREPLY";
    assert_eq!(
        Ran::from(project.command("bash").args(["-c", ask]).output().unwrap()).stdout,
        "--html\n"
    );
}
