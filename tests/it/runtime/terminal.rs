//! The session on a pseudo-terminal, and one prompt with none.

use super::*;
use crate::support::terminal::Terminal;

const ALLOW: &str = "Allow? [y/N] ";

#[test]
fn a_session_edits_lines_is_interrupted_and_resumes() {
    let (project, sleeper) = (project(), Sleeper::new());
    let mut terminal = Terminal::start(&project, "agent");
    // Two steps left, an insertion, and then the up arrow.
    terminal.answer("> ", "helo\x1b[D\x1b[Dl").expect("Heard: hello");
    terminal.answer("> ", "\x1b[A again").expect("Heard: hello again");
    terminal.answer("> ", &format!("run {}; sleep 600", sleeper.command()));
    wait_until("the command runs", || sleeper.is_alive());
    terminal.press("\x03").expect("Interrupted.").answer("> ", "hang");
    wait_until("the model is asked", || {
        project.model.requests().last().unwrap().latest() == "hang"
    });
    terminal
        .press("\x03")
        .expect("Interrupted.")
        .answer("> ", "one\\")
        .answer("> ", "two")
        .expect("Heard: one\r\ntwo");
    project.harness2("agent --resume -p hi").exits(1).says("is in use by process");
    terminal.expect("> ").press("\x04").expect("To go on, add --resume").exits(0);
    assert!(!sleeper.is_alive());

    let mut terminal = Terminal::start(&project, "agent --resume");
    terminal
        .expect("Resumed")
        .answer("> ", "back")
        .expect("Heard: back")
        .answer("> ", "/exit")
        .exits(0);
    let last = project.model.take().pop().unwrap();
    assert_eq!(last.prompt, "hello");
    assert_has(&last.results[0], "was interrupted");
    assert_eq!(project.harness2("agent conversations --json").json()[0]["first_request"], "hello");
}

#[test]
fn only_a_clear_yes_approves() {
    let project = project();
    project.write("data/a.txt", "");
    let mut terminal = Terminal::start(&project, "agent");
    for answers in [&[""][..], &["no"], &["maybe", "yy", "ok"]] {
        terminal
            .answer("> ", "run rm -r data")
            .expect("rm -r data")
            .expect("Guardrail (files)")
            .answer(ALLOW, answers[0]);
        for answer in &answers[1..] {
            terminal.answer("Type y or n: ", answer);
        }
        terminal.expect("Heard: Error: Blocked by a guardrail (files)");
    }
    terminal.answer("> ", "run rm -r data").expect(ALLOW).press("\x03").expect("Interrupted.");
    assert!(project.path("data").exists());
    terminal
        .answer("> ", "run rm -r data")
        .answer(ALLOW, "what")
        .answer("Type y or n: ", " Y")
        .expect("Heard: Exit code 0");
    assert!(!project.path("data").exists());
    terminal
        .answer("> ", r#"call ask_question {"question": "Which?", "options": ["red", "blue"]}"#);
    terminal.expect("2. blue").answer("own words: ", "2").expect("Heard: The user answers: blue");
    assert_eq!(decisions(&project), ["denied", "denied", "denied", "approved", "allowed"]);
}

#[test]
fn a_timer_wakes_the_session_and_a_models_escape_codes_stay_text() {
    let project = project();
    let mut terminal = Terminal::start(&project, "agent");
    terminal.answer("> ", r#"call schedule {"delay_seconds": 1, "prompt": "Ring \u001b]0;x"}"#);
    terminal
        .expect("Heard: Set as task-1")
        .expect("Heard: task-1 (a timer of 1 s) has ended. Ring \u{fffd}]0;x");
    terminal.answer("> ", "still here").expect("Heard: still here").expect("> ");
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&terminal.child),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    terminal.exits(130);
}

#[test]
fn a_line_that_was_begun_before_a_question_does_not_answer_it() {
    let project =
        Project::empty("native", |request| match request.latest().contains("has ended") {
            true => Reply::shell("rm -r data"),
            false => obedient(request),
        });
    project.write("data/a.txt", "");
    let mut terminal = Terminal::start(&project, "agent");
    terminal
        .answer("> ", r#"call schedule {"delay_seconds": 1, "prompt": "Tidy."}"#)
        .expect("Heard: Set as")
        .expect("> ")
        .press("yes");
    terminal.expect("has to ask you something").press("\r").answer(ALLOW, "").expect("Heard: yes");
    assert!(project.path("data").exists());
}

#[test]
fn one_prompt_gives_a_reply_or_events_and_a_status() {
    let project = project();
    assert_eq!(project.harness2("agent -p 'run echo hi'").ok().stdout.trim(), "Heard: hi");
    assert!(!project.model.take()[0].tools.contains(&"ask_question".to_owned()));
    let events = project.harness2("agent --json -p 'run echo hi'").ok().stdout;
    let events: Vec<Value> =
        events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["start", "step", "step", "tool_result", "text", "step", "end"]);
    assert_eq!(events[6]["usage"]["calls"], 2);

    project.harness2("agent").exits(2).says("the prompt is empty");
    project.harness2("agent -p hi --workspace nowhere").exits(1).says("`nowhere` is not a folder");
    project.harness2("agent -p hi --resume 1999").exits(1).says("no such conversation");
    project.harness2("agent -p hi --tools veiw_file").exits(1).says("no tool `veiw_file`");
    project.harness2("agent -p hi --max-usd 1").exits(1).says("needs the price");
    project.harness2("agent -p hang --max-time 1").exits(3).says("--max-time is up");
    project.model.switch_to(|_| Reply::error(401, "no"));
    project.harness2("agent -p hi").exits(1).says("MOCK_API_KEY");
    project.model.switch_to(|_| Reply::say(""));
    project.harness2("agent -p hi").exits(1).says("gave empty replies");
}

#[test]
fn a_killed_session_leaves_no_process_and_keeps_its_work() {
    let (project, sleeper) = (project(), Sleeper::new());
    let mut child = project
        .prepare(&format!("agent -p \"run {}; sleep 600\"", sleeper.command()))
        .spawn()
        .unwrap();
    wait_until("the command runs", || sleeper.is_alive());
    child.kill().and_then(|()| child.wait()).unwrap();
    wait_until("the command is ended", || !sleeper.is_alive());
    project.harness2("agent --resume -p more").ok();
    assert_has(project.model.take()[1].last_result(), "was interrupted");
}
