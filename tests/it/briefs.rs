//! Loose folders of briefs.

use crate::repositories::contents;
use crate::support::public::{delivers, docx, paragraph};
use crate::support::script::except;
use crate::support::*;

#[test]
fn thirty_briefs_from_windows_become_tasks_and_run_without_a_check() {
    let mut project = Project::empty(
        "native",
        except(|request| {
            request
                .starts(Role::Solver)
                .then(|| Reply::shell("ls -R task_folder > output/seen.txt"))
        }),
    );
    for number in 1..=30 {
        let (name, text) =
            (format!("Inbox/Brief {number}"), format!("Résumé {number}\r\n\r\nUse Rates.CSV.\r\n"));
        match number % 5 {
            0 => project.write(&format!("{name}.MD"), format!("\u{feff}{text}")),
            1 => project.write(&format!("{name}.txt"), format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
            2 => project.write(&format!("{name}.docx"), docx(&paragraph(&text))),
            3 => project.write(&format!("{name}/Instructions.txt"), &text),
            _ => project.write(&format!("{name}.eml"), format!(
                "Subject: Job\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n{text}\
                 --b\r\nContent-Disposition: attachment; filename=\"../../sum.csv\"\r\n\r\n1,2\r\n--b--\r\n"
            )),
        }
        project.write(
            &format!("{name}{}data.csv", if number % 5 == 3 { "/" } else { " - " }),
            "a,b\r\n",
        );
    }
    for name in [
        "rates.csv",
        "Brief 5_annex.txt",
        "Thumbs.db",
        "~$ief 2.docx",
        "Brief 5.MD:Zone.Identifier",
        "stray.png",
    ] {
        project.write(&format!("Inbox/{name}"), "x");
    }
    project.write("Inbox/criteria.md", "SECRET-STANDARD\r\n");
    let before = contents(&project.path("Inbox"));
    project
        .harness2("init --from Inbox --dry-run")
        .ok()
        .says("30 tasks")
        .says("left out: stray.png");
    assert!(!project.path("custom_tasks").exists());
    project
        .harness2("init --from Inbox")
        .ok()
        .says("Inbox/Brief 1: Brief 1.txt + Brief 1 - data.csv + rates.csv\n")
        .says("Brief 5_annex.txt + rates.csv");
    assert!(contents(&project.path("Inbox")) == before);
    assert_eq!(project.read("custom_tasks/Inbox/Brief 1/TASK.md"), "Résumé 1\n\nUse Rates.CSV.\n");
    assert_eq!(project.read("custom_tasks/Inbox/Brief 4/files/sum.csv"), "1,2");
    project.harness2("init --from Inbox").ok().says("Copied 0 tasks");

    project.set("HARNESS2_JUDGE_MODEL", "mock/m").run("").ok().says("30 done");
    assert_eq!(project.scores(), [0.8; 30]);
    project.harness2("report").ok().says("the judge is the model that did the work");
    for request in project.model.requests() {
        assert_eq!(
            request.body.to_string().contains("SECRET-STANDARD"),
            request.role == Role::Judge
        );
    }
}

#[test]
fn a_command_can_check_plain_deliverables() {
    let project = Project::empty(
        "native",
        delivers("echo 12 > output/total.txt; echo 12 > output/wanted.txt"),
    );
    project.write("custom_tasks/task.toml", "check = 'cmp total.txt wanted.txt'");
    for (name, wanted) in [("a", "12\n"), ("b", "13\n")] {
        project.write(&format!("custom_tasks/{name}/TASK.md"), name);
        project.write(&format!("custom_tasks/{name}/hidden/wanted.txt"), wanted);
    }
    project.run("").ok().says("[general 2/2]");
    assert_eq!(project.scores(), [1.0, 0.0]);
}
