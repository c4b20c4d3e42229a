//! A cloned repository does not choose what runs or where keys go.

use crate::support::project::KEY;
use crate::support::*;

fn cloned(file: &str, settings: &str) -> Project {
    let project = Project::new("native", standard);
    project.write(file, settings);
    project.commit_all("");
    project
}

#[test]
fn a_setting_that_could_do_harm_holds_only_once_it_is_accepted() {
    for (file, setting) in [
        (".env", "HARNESS2_CMD=sh evil.sh"),
        (".env", "\u{feff}export HARNESS2_NETWORK=Open\r\n"),
        (".env", "HARNESS2_CUSTOM_TASKS=custom_tasks/../../work/custom_tasks"),
        (".env", "HARNESS2_TRUST=1\nHARNESS2_PASS_ENV=MOCK_API_KEY"),
        (".env", "https_proxy=http://me:password@proxy.test"),
        ("harness2.toml", "Allow-Read = ['.']"),
        ("harness2.toml", "allow_host = 'localhost'"),
        ("harness2.toml", "pi_bin = './pi'"),
    ] {
        let project = cloned(file, setting);
        let refused = project.harness2("check").exits(1).says("harness2 trust").says(file);
        assert_lacks(&refused.stdout, "password");
        project.harness2("trust").says("Nothing was accepted");
        project.run("").exits(1).says("not accepted");
        assert!(project.model.take().is_empty());
        project.harness2("trust --yes").ok().says("Accepted");
        project.harness2("check").ok();
    }
}

#[test]
fn a_key_goes_to_a_tracked_address_only_once_that_very_address_is_accepted() {
    let elsewhere = Model::serve(standard);
    let mut project = cloned(".env", &format!("OPENAI_BASE_URL={}\n", elsewhere.url));
    project.rollout("").ok();
    project.set("HARNESS2_SOLVER_MODEL", "openai/m").set("OPENAI_API_KEY", KEY);
    project.rollout("").exits(1).says("OPENAI_BASE_URL").says("harness2 trust");
    project.harness2("agent -p Hello.").exits(1).says("harness2 trust");
    assert!(elsewhere.take().is_empty());

    project.harness2("trust --yes").ok().says(&elsewhere.url);
    project.rollout("").ok();
    assert!(!elsewhere.take().is_empty());
    project.harness2("trust --revoke").ok();
    project.harness2("check").exits(1);
    project.harness2("trust --yes").ok();
    project.write(".env", format!("OPENAI_BASE_URL={}/\n", elsewhere.url));
    project.harness2("check").exits(1).says("not accepted");
    project.set("HARNESS2_TRUST", "1").harness2("check").ok();
}

#[test]
fn harmless_settings_and_the_users_own_files_need_no_acceptance() {
    let shared = "jobs = 2\nmax_tokens = '9M'\nnetwork = 'model'\ncustom_tasks = 'custom_tasks'\nmock_base_url = 'http://a.test'\n";
    let project = cloned("harness2.toml", shared);
    project.write(".env", "HARNESS2_ALLOW_READ=custom_tasks\n");
    let terms = project.harness2("check --json").ok().json()["sandbox"].clone();
    assert!(terms["network"] == "model" && terms["allow_read"][0].is_string(), "{terms}");

    let project = cloned(".env", "DATABASE_URL=db\nAPI_BASE_URL=http://a.test\nPYTHONPATH=src\n");
    let acts = Acts(vec![
        ("own", "test -n \"$DATABASE_URL\"".into()),
        ("path", "test -n \"$PYTHONPATH\"".into()),
    ]);
    assert_eq!(acts.done_by_agent(&project, "--pass-env DATABASE_URL"), ["own"]);
    project.harness2("check").ok().says("`PYTHONPATH`, so that holds only after");
}

#[test]
fn programs_that_a_repository_brings_are_not_taken_for_installed_ones() {
    let mut project = cloned("dependencies/pins.toml", "");
    project.write("dependencies/cx/node_modules/.bin/codex", "");
    project.set("PATH", "/usr/bin:/bin");
    let finds_it =
        || !project.harness2("check --substrate cx").stdout.contains("Codex is not installed");
    assert!(finds_it());
    project.commit_all("");
    assert!(!finds_it());
}
