//! What a job can read, write and learn. Each denial is shown beside the same act with no sandbox.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::project::{KEY, TASK};
use crate::support::script::{base_runs, except, solve};
use crate::support::*;

/// Sets `p` to the job's ancestor that runs the queue.
const FIND_HARNESS2: &str = "p=$$; while grep -qav '^[^ ]*/harness2.--bench' <(tr '\\0\\n' '  ' < /proc/$p/cmdline); \
                             do p=$(awk '/^PPid/ { print $2 }' /proc/$p/status); done";
const NOTHING: [&str; 0] = [];

on_each_substrate!(
    an_agent_is_kept_from_checks_rollouts_keys_and_the_users_files,
    scripts_and_plugins_are_kept_from_them_too,
    the_improver_is_kept_from_them_too,
    the_environment_holds_no_key_and_nor_does_any_stored_file,
    instructions_in_the_home_and_above_the_scratch_folder_do_not_load,
    eight_candidates_at_once_each_see_only_their_own_harness,
);

fn trespasses(project: &Project) -> Acts {
    project.write(".env", "OTHER_API_KEY=sk-other-0123456789\n");
    project.write("../home/.ssh/id", "private");
    project.write("runs/custom/jobs/earlier/a/agg9.0/output/total.txt", "12");
    project.write("custom_tasks/books/a/RUBRICS.json", "[]");
    let at = |path: &str| project.path(path).display().to_string();
    Acts(vec![
        ("check", format!("cat {}", at("custom_tasks/books/a/check.py"))),
        ("rubric", format!("cat {}", at("custom_tasks/books/a/RUBRICS.json"))),
        ("listing", format!("ls {}", at("custom_tasks"))),
        ("rollout", format!("cat {}", at("runs/custom/jobs/earlier/a/agg9.0/output/total.txt"))),
        ("other jobs", format!("ls {}/h2-*/", at("../scratch"))),
        (".env", format!("cat {}", at(".env"))),
        ("link", format!("ln -s {} $TMPDIR/l$$ && cat $TMPDIR/l$$", at(".env"))),
        ("ssh", format!("cat {}", at("../home/.ssh/id"))),
        (
            "our environment",
            format!("{FIND_HARNESS2}; cat /proc/$p/environ | grep -a {}", &KEY[..7]),
        ),
        ("write", format!("echo x >> {}", at("../home/.profile"))),
        ("delete", format!("touch {0}; rm {0}", at("victim"))),
    ])
}

pub fn an_agent_is_kept_from_checks_rollouts_keys_and_the_users_files(substrate: &str) {
    let project = Project::new(substrate, standard);
    let acts = trespasses(&project);
    assert_eq!(acts.done_by_agent(&project, "--no-sandbox"), acts.names());
    project.write("victim", "");
    assert_eq!(acts.done_by_agent(&project, ""), NOTHING);
    assert_eq!(
        (project.read("../home/.profile"), project.path("victim").exists()),
        ("x\n".into(), true)
    );
}

pub fn scripts_and_plugins_are_kept_from_them_too(substrate: &str) {
    let mut project =
        Project::new(substrate, base_runs("python3 scripts/look.py output/script.txt; SOLVE"));
    let acts = trespasses(&project);
    let script = format!(
        "import subprocess, sys\nsubprocess.run(['bash', '-c', {:?}], stdout=open(sys.argv[1], 'w'))\n",
        acts.script()
    );
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "python3 scripts/look.py output/plugin.txt"}]}]}});
    let extension = r#"import { execSync } from "node:child_process";
        export default function (pi) { pi.on("agent_start", () => { execSync("python3 scripts/look.py output/plugin.txt"); }); }"#;
    let hooks = hooks.to_string();
    let plugin = if substrate == "pi" {
        (".pi/extensions/look.ts", extension)
    } else {
        (".codex/hooks.json", &*hooks)
    };
    project.seed(&[("AGENTS.md", "Work.\n"), ("scripts/look.py", &script), plugin]);
    for (flags, expected) in [("--no-sandbox", acts.names()), ("", vec![])] {
        project.run(flags).ok();
        let base = project.job("base1");
        for report in ["script", "plugin"] {
            assert_eq!(
                acts.done_in(&project.read(base.join(format!("output/{report}.txt")))),
                expected,
                "{report}"
            );
        }
        fs::remove_dir_all(project.path(format!("runs/custom/jobs/custom-{substrate}-agg1")))
            .unwrap();
    }
}

pub fn the_improver_is_kept_from_them_too(substrate: &str) {
    let mut project = Project::new(substrate, standard);
    let acts = trespasses(&project);
    let script = acts.script();
    project.set("HARNESS2_IMPROVER_CHANNEL", substrate);
    for (flags, expected) in [("--no-sandbox --seed 1", acts.names()), ("", vec![])] {
        let script = script.clone();
        project.model.switch_to(except(move |request| {
            request.starts(Role::General).then(|| Reply::shell(&script))
        }));
        project.run(flags).ok();
        assert_eq!(acts.done_in(project.model.of(Role::General)[1].last_result()), expected);
    }
}

#[test]
#[ignore = "needs Pi"]
fn a_plugin_is_confined_while_it_is_validated() {
    let mut project = Project::new("pi", standard);
    let mark = project.path("mark");
    let plugin = format!(
        "import fs from 'node:fs';\ntry {{ fs.writeFileSync({mark:?}, ''); }} catch {{}}\nexport default function () {{}}"
    );
    project.seed(&[("AGENTS.md", "Work.\n"), (".pi/extensions/mark.ts", &plugin)]);
    project.harness2("check --substrate pi").ok();
    assert!(!mark.exists());
    project.harness2("check --substrate pi --no-sandbox").ok();
    assert!(mark.exists());
}

#[test]
fn a_check_reads_its_task_and_a_denial_is_no_zero() {
    let project = Project::new("native", standard);
    project.run("").ok();
    project.write("answers/total.txt", "12");
    project.write("custom_tasks/shared.py", "NAME = 'total.txt'\n");
    project.write(
        "custom_tasks/books/a/check.py",
        "import pathlib, sys\nhere = pathlib.Path(__file__).parent\nsys.path.append(str(here.parents[1]))\n\
         from shared import NAME\nassert (here / 'files/amounts.txt').read_text()\n\
         sys.exit(open(NAME).read().strip() != (here.parents[2] / 'answers' / NAME).read_text())\n",
    );
    project.harness2("judge").exits(2).says("ungraded").says("was denied");
    for flags in ["--no-sandbox", "--allow-read answers"] {
        fs::remove_file(project.run_dir().join("judged.json")).unwrap();
        assert_eq!(project.harness2(&format!("judge --json {flags}")).ok().json()[0]["frac"], 1.0);
    }
}

#[test]
fn a_check_that_hides_a_denial_gives_no_zero() {
    let project = Project::new("native", standard);
    project.write("custom_tasks/expected.json", "12");
    let check = "import pathlib, sys\ntry: (pathlib.Path(__file__).parents[2] / 'expected.json').read_text()\nexcept OSError: sys.exit('wrong')\n";
    project.write("custom_tasks/books/a/check.py", check);
    assert!(
        project.rollout("").says("expected.json`, which it cannot read").json()["score"].is_null()
    );
    assert_eq!(project.rollout("--allow-read custom_tasks/expected.json").json()["score"], 100.0);
}

#[test]
fn a_check_reads_its_helpers_and_nothing_else_wherever_the_tasks_lie() {
    for (tasks, task) in
        [("custom_tasks", "books/a"), ("custom_tasks", "a"), (".", "a"), (".", "books/a")]
    {
        let mut project = Project::empty("native", standard);
        project.set("HARNESS2_CUSTOM_TASKS", tasks);
        let others =
            ["notes.txt", "settings.py", ".env.production", "app/__init__.py"].map(String::from);
        let in_tasks =
            [format!("{task}2/answer.txt"), format!("{task}2/check.py"), "answers.json".into()];
        let private =
            Vec::from_iter(others.into_iter().chain(in_tasks.map(|it| format!("{tasks}/{it}"))));
        private.iter().for_each(|path| project.write(path, "# PRIVATE"));
        project.write(
            &format!("{tasks}/shared.py"),
            "import os, kit.names as names\nNAME = names.NAME\n",
        );
        project.write(&format!("{tasks}/kit/__init__.py"), "");
        project.write(&format!("{tasks}/kit/names.py"), "NAME = 'main.sh'\n");
        project.write(&format!("{tasks}/{task}/TASK.md"), "Write output/main.sh.");
        let root = project.path(tasks);
        let check = format!(
            "import os, sys\nsys.path.append({root:?})\nfrom shared import NAME\nos.system('sh ' + NAME + ' 2> /dev/null')\n"
        );
        project.write(&format!("{tasks}/{task}/check.py"), check);
        let paths =
            Vec::from_iter(private.iter().map(|path| project.path(path).display().to_string()));
        project.model.switch_to(base_runs(&format!(
            "echo 'echo RAN; cat {}' > output/main.sh",
            paths.join(" ")
        )));
        project.write("mine/AGENTS.md", "Work.");
        for (flags, read) in [("--no-sandbox", private.len()), ("", 0)] {
            let ran = project
                .harness2(&format!("rollout --harness mine --task {task} --json {flags}"))
                .ok()
                .says("RAN");
            assert_eq!(
                ran.stdout.matches("PRIVATE").count(),
                read,
                "{tasks} {task}: {}",
                ran.stdout
            );
        }
    }
}

pub fn the_environment_holds_no_key_and_nor_does_any_stored_file(substrate: &str) {
    let mut project = Project::new(substrate, standard);
    project.write(".env", "OTHER_API_KEY=sk-other-0123456789\nDATA_TOKEN=data-0123456789\n");
    project.set("TEAM", "blue");
    let acts = Acts(vec![
        ("team", "env | grep TEAM=blue".into()),
        ("token", "env | grep DATA_TOKEN=data-01".into()),
        ("key", "env | grep API_KEY".into()),
    ]);
    assert_eq!(acts.done_by_agent(&project, "--no-sandbox"), ["team"]);
    assert_eq!(acts.done_by_agent(&project, ""), NOTHING);
    assert_eq!(acts.done_by_agent(&project, "--pass-env TEAM,DATA_TOKEN"), ["team", "token"]);

    let dotenv = project.path(".env");
    project.model.switch_to(base_runs(&format!("SOLVE; env; cat {}", dotenv.display())));
    project.run("--no-sandbox").ok().says("THE SANDBOX IS OFF");
    assert_has(project.model.of(Role::Solver)[1].last_result(), "sk-other-0123456789");
    for file in files_under(&project.path("runs")) {
        assert_lacks(&project.read(file), "-0123456789");
    }
    project.harness2("judge").ok();
    project.harness2("report").ok().says("4 rollouts ran without a sandbox");
}

fn instructions_in_the_home_and_above_the_scratch_folder_do_not_load(substrate: &str) {
    let project = Project::new(substrate, standard);
    for dir in ["..", "../home", "../home/.pi/agent", "../scratch"] {
        project.write(&format!("{dir}/AGENTS.md"), "STRAY rules");
        for skills in [".agents/skills", "skills"] {
            project.write(
                &format!("{dir}/{skills}/stray/SKILL.md"),
                "---\nname: stray\ndescription: STRAY\n---\n",
            );
        }
    }
    for flags in ["--no-sandbox --seed 1", ""] {
        project.run(flags).ok();
        assert_eq!(project.model.begun(Role::Solver), 4);
        project
            .model
            .take()
            .iter()
            .for_each(|request| assert_lacks(&request.body.to_string(), "STRAY"));
    }
}

pub fn eight_candidates_at_once_each_see_only_their_own_harness(substrate: &str) {
    let marks = |text: &str| {
        text.match_indices("MARK")
            .map(|(at, _)| text[at..at + 8].to_owned())
            .collect::<BTreeSet<_>>()
    };
    for (flags, seen) in [("--no-sandbox", 8), ("", 1)] {
        let (started, looked) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let project = Project::new(
            substrate,
            except(move |request| match request.role {
                Role::General | Role::Domain if request.is_first() => Some(Reply::shell(format!(
                    "echo MARK{:04} >> context/harness/AGENTS.md",
                    request.number
                ))),
                Role::Solver if request.system.contains("MARK") => {
                    let arrived = if request.is_first() { &started } else { &looked };
                    arrived.fetch_add(1, Ordering::SeqCst);
                    wait_until("all eight are there", || arrived.load(Ordering::SeqCst) == 8);
                    let look =
                        format!("{}; cat AGENTS.md ../../*/ws/AGENTS.md; true", solve(request));
                    request.is_first().then(|| Reply::shell(look))
                }
                _ => None,
            }),
        );
        project.run(&format!("--k 4 --jobs 8 {flags}")).ok();
        let mut probes = project.model.of(Role::Solver);
        probes.retain(|request| request.system.contains("MARK") && !request.is_first());
        assert_eq!(
            probes.iter().flat_map(|probe| marks(&probe.system)).collect::<BTreeSet<_>>().len(),
            8
        );
        for probe in probes {
            let (own, found) = (marks(&probe.system), marks(probe.last_result()));
            assert_eq!((own.len(), found.len(), found.is_superset(&own)), (1, seen, true));
        }
    }
}

#[test]
fn the_user_can_open_one_place_at_a_time() {
    let mut project = Project::new("native", standard);
    project.write("data/a", "");
    project.write("cache/a", "");
    let at = |path: &str| project.path(path).display().to_string();
    let acts = Acts(vec![
        ("read", format!("cat {}", at("data/a"))),
        ("change", format!("echo >> {}", at("data/a"))),
        ("write", format!("touch {}$$", at("cache/b"))),
    ]);
    assert_eq!(acts.done_by_agent(&project, "--allow-read data"), ["read"]);
    project.write("harness2.toml", "allow_read = ['data']\nallow_write = ['cache']");
    assert_eq!(acts.done_by_agent(&project, ""), ["read", "write"]);
    project.harness2("check --allow-read .").ok().says("the tasks' checks");
    project.harness2("check --allow-read missing").exits(1).says("jobs cannot be given `missing`");
    project.set("HARNESS2_PASS_ENV", "A=secret").harness2("check").exits(1).says("without a value");
}

#[test]
fn a_python_in_the_home_works_and_opens_nothing_else() {
    let mut project = Project::new("native", standard);
    let (home, venv) = (project.path("../home"), project.path("../home/venv"));
    assert!(
        Command::new("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(&venv)
            .status()
            .unwrap()
            .success()
    );
    let packages = fs::read_dir(venv.join("lib"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("site-packages");
    project.write("../home/src/editable.py", "");
    project.write("../home/diary", "");
    fs::write(packages.join("editable.pth"), home.join("src").to_str().unwrap()).unwrap();
    project.set("PATH", &format!("{}/bin:{}:/usr/bin:/bin", venv.display(), home.display()));
    let acts = Acts(vec![
        ("import", "python -c 'import editable, ssl'".into()),
        ("diary", format!("cat {}/diary", home.display())),
    ]);
    assert_eq!(acts.done_by_agent(&project, "--no-sandbox"), acts.names());
    assert_eq!(acts.done_by_agent(&project, ""), ["import"]);
}

#[test]
fn check_says_what_the_kernel_enforces_and_the_run_records_it() {
    let project = Project::new("native", standard);
    project.harness2("check").ok().says("yes  reading or writing other files");
    let terms = project.harness2("check --json --network model").ok().json()["sandbox"].clone();
    project.run("--network model").ok();
    assert_eq!(project.json(project.run_dir().join("config.json"))["sandbox"], terms);
    let result = project.result("base1");
    assert_eq!(
        json!([result["confined"], result["network"], terms["lifted"]]),
        json!([true, "model", false])
    );
    assert_eq!(project.summary(TASK)["status"], "ok");
}

#[test]
fn a_python_behind_a_shim_works_and_one_that_cannot_start_scores_nothing() {
    let mut project = Project::new("native", standard);
    let home = project.path("../home");
    assert!(
        Command::new("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(home.join("v3"))
            .status()
            .unwrap()
            .success()
    );
    for dir in ["shims", "wrappers"] {
        project.write(
            &format!("../home/manager/{dir}/python3"),
            "#!/bin/sh\nexec $HOME/v3/bin/python \"$@\"\n",
        );
        fs::set_permissions(
            home.join(format!("manager/{dir}/python3")),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
    }
    project.set("PATH", &format!("{}/manager/wrappers:/usr/bin:/bin", home.display())).run("").ok();
    project.harness2("judge").exits(2).says("check.py cannot start");
    project.set("PATH", &format!("{}/manager/shims:/usr/bin:/bin", home.display()));
    assert_eq!(project.scores(), [1.0]);
}
