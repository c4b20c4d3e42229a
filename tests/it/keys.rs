//! `harness2 key`

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::project::{KEY, Ran};
use crate::support::*;

const FILE: &str = "../home/.config/harness2/keys.json";
const SECRET: &str = "sk-stored-9876543210";

fn set(project: &Project, provider: &str, typed: &str) -> Ran {
    let mut child =
        project.prepare(&format!("key set {provider}")).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(typed.as_bytes()).ok();
    Ran::of(child)
}

fn keeps_quiet(ran: Ran) {
    assert_lacks(&(ran.stdout + &ran.stderr).to_lowercase(), "9876543210");
}

#[test]
fn a_stored_key_is_used_last_and_never_shown() {
    let mut project = Project::new("native", standard);
    keeps_quiet(
        set(&project, "Mock", &format!("\u{feff} {SECRET}\r\n")).ok().says("that one wins"),
    );
    assert_eq!(project.path(FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    keeps_quiet(project.harness2("key list").ok().says("MOCK_API_KEY (overridden here)"));
    keeps_quiet(project.harness2("key list --json").ok());
    for (own, sent) in [(KEY, KEY), ("", SECRET)] {
        project.set("MOCK_API_KEY", own).harness2("check --live").ok();
        assert_eq!(project.model.take()[0].headers["authorization"], format!("Bearer {sent}"));
    }
    let acts = Acts(vec![("read", format!("cat {}", project.path(FILE).display()))]);
    assert_eq!(
        (acts.done_by_agent(&project, "--no-sandbox"), acts.done_by_agent(&project, "")),
        (vec!["read"], vec![])
    );
    project.harness2("key remove mock").ok();
    project.harness2("key remove mock").exits(1).says("no key is stored");
    assert_lacks(&project.read(FILE), SECRET);
}

#[test]
fn a_key_is_found_under_its_providers_other_name() {
    let mut project = Project::new("native", standard);
    project
        .set("HARNESS2_SOLVER_MODEL", "google/m")
        .harness2("check")
        .exits(1)
        .says("harness2 key set google");
    set(&project, "gemini", SECRET).ok();
    project.harness2("check").ok();
    project.harness2("key remove GOOGLE_API_KEY").ok().says("GEMINI_API_KEY");
}

#[test]
fn a_key_in_the_wrong_place_is_neither_stored_nor_repeated() {
    let project = Project::new("native", standard);
    keeps_quiet(set(&project, &format!("openai {SECRET}"), "").exits(2));
    keeps_quiet(set(&project, SECRET, "x").exits(2));
    for typed in [
        "\n".to_owned(),
        format!("two {SECRET}"),
        format!("OPENAI_API_KEY={SECRET}"),
        "x".repeat(9000),
    ] {
        keeps_quiet(set(&project, "openai", &typed).exits(1).says("nothing was stored"));
    }
    assert!(!project.path(FILE).exists());
    project.write(FILE, format!("{{\"keys\": \"{SECRET}\"}}"));
    keeps_quiet(project.harness2("check").exits(1).says("is damaged"));
    keeps_quiet(set(&project, "openai", "new").exits(1));
    assert_has(&project.read(FILE), SECRET);
}

#[test]
fn typing_at_a_terminal_is_not_echoed() {
    let project = Project::new("native", standard);
    let typist = "import os, pty, sys, termios, time\npid, terminal = pty.fork()\n\
        if pid == 0: os.execv(sys.argv[1], [sys.argv[1], 'key', 'set', 'openai'])\n\
        for _ in range(3000):\n    if termios.tcgetattr(terminal)[3] & termios.ECHO: time.sleep(0.01)\n\
        os.write(terminal, sys.argv[2].encode() + b'\\n')\n\
        while True: print(os.read(terminal, 999).decode(), flush=True)";
    let output = project
        .command("python3")
        .args(["-c", typist, env!("CARGO_BIN_EXE_harness2"), SECRET])
        .output();
    keeps_quiet(Ran::from(output.unwrap()).says("(not shown)").says("Stored OPENAI_API_KEY"));
    assert_has(&project.read(FILE), SECRET);
}
