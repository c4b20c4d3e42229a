//! The manual against the program, and the program against what an earlier release has stored.

use std::fs::{self, File};
use std::path::Path;

use regex::Regex;
use serde_json::json;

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
    pages.extend(["README.md", "CONTRIBUTING.md"].map(|name| root().join(name)));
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
fn a_module_uses_only_those_below_it() {
    let library = fs::read_to_string(root().join("src/lib.rs")).unwrap();
    let declared = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let layers: Vec<Vec<_>> = library
        .split("\n\n")
        .map(|group| declared.captures_iter(group).map(|found| found[1].to_owned()).collect())
        .collect();
    let depth =
        |module: &str| layers.iter().position(|layer| layer.iter().any(|name| name == module));
    let used = Regex::new(r"crate::(?:(\w+)|\{([^}]*)\})").unwrap();
    for file in files_under(&root().join("src"))
        .iter()
        .filter(|file| file.extension().is_some_and(|kind| kind == "rs"))
    {
        let own = file.strip_prefix(root().join("src")).unwrap().with_extension("");
        let (own, source) = (
            depth(own.iter().next().unwrap().to_str().unwrap()),
            fs::read_to_string(file).unwrap(),
        );
        for found in used.captures_iter(source.split("#[cfg(test)]\nmod tests {").next().unwrap()) {
            let mut modules =
                found.get(1).or(found.get(2)).unwrap().as_str().split([',', ' ']).filter_map(depth);
            assert!(
                modules.all(|other| Some(other) >= own),
                "{} reaches up with {}",
                file.display(),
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

/// `tests/fixtures/make.sh` says what the archive holds.
#[test]
fn what_release_0_1_stored_opens_whole_and_is_not_paid_for_again() {
    let mut project =
        Project::empty("native", |_| Reply::error(401, "nothing may be paid for again"));
    let archive = File::open(root().join("tests/fixtures/release-0.1.tar.gz")).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(project.path("")).unwrap();
    let then = project.json("report.json");
    project.harness2("--bench custom --mode both").ok().says("2 done");
    ["judge", "judge --bases"].iter().for_each(|line| drop(project.harness2(line).ok()));
    let now = project.harness2("report --json").json();
    for figure in [
        "/lines/0/against_base/refined",
        "/lines/1/against_base/base",
        "/lines/0/harnesses",
        "/bill/total",
    ] {
        assert_eq!(now.pointer(figure).unwrap(), then.pointer(figure).unwrap(), "{figure}");
    }
    project.harness2("report --html page.html").ok();
    project.harness2("export --task books/a --to again").ok();
    assert_eq!(
        project.json("again/harness2.json")["fingerprint"],
        project.json("exported/harness2.json")["fingerprint"]
    );
    assert_eq!(
        project.harness2("eval --harness exported --json").json()["pairs"][0]["scores"],
        json!([1.0, 0.0])
    );
    project.harness2("work plan.yaml --workspace site").ok().says("2 of 2 steps done");
    assert!(project.model.take().is_empty());

    project.model.switch_to(standard);
    project.set("HARNESS2_CUSTOM_SEED", "exported").harness2("check").ok();
    let stored =
        fs::read_dir(project.path("agent-data/projects")).unwrap().next().unwrap().unwrap().path();
    project.harness2("agent --data-dir moved -p hi").ok();
    let own = fs::read_dir(project.path("moved/projects")).unwrap().next().unwrap().unwrap().path();
    fs::remove_dir_all(&own).and_then(|()| fs::rename(stored, &own)).unwrap();
    project.harness2("agent --data-dir moved --resume -p more").ok();
    assert_eq!(project.model.take().pop().unwrap().prompt, "Remember this.");
}
