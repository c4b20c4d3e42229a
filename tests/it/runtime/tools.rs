//! Files, pictures, notes and the web.

use base64::Engine;

use super::*;
use crate::support::public::{docx, paragraph};
use crate::support::script::except;
use crate::support::web::Site;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

#[test]
fn files_are_edited_whole_or_not_at_all() {
    let project = project();
    project.write("a.txt", "one two\r\nthree\r\n");
    project.write("memo.docx", docx(&paragraph("A memo.")));
    let edits = |last: &str| json!({"path": "a.txt", "edits": [{"old_text": "one", "new_text": "1"}, {"old_text": last, "new_text": "2\n3"}]});
    does(
        &project,
        "",
        &[
            (call("multi_replace_file_content", edits("four")), "Edit 2 failed"),
            (call("multi_replace_file_content", edits("two\nthree")), "Wrote"),
            (call("view_file", json!({"path": "memo.docx"})), "A memo."),
            (call("delete_file", json!({"path": "memo.docx"})), "Deleted"),
            (call("delete_file", json!({"path": "."})), "is a folder"),
        ],
    );
    assert_eq!(project.read("a.txt"), "1 2\r\n3\r\n");
    assert!(!project.path("memo.docx").exists());
}

#[test]
#[ignore = "needs a mount namespace"]
fn an_edit_that_the_disk_has_no_room_for_leaves_the_file() {
    let project = Project::empty("native", |request| match request.is_first() {
        true => call("write_to_file", json!({"path": "small/a", "content": "x".repeat(20_000)})),
        false => Reply::say(request.last_result()),
    });
    let steps = "mkdir small && mount -t tmpfs -o size=8k tmpfs small && echo kept > small/a \
        && \"$0\" agent -p Go. && cat small/a";
    let mut command = project.command("unshare");
    command.args(["--mount", "--map-root-user", "sh", "-c", steps, env!("CARGO_BIN_EXE_harness2")]);
    let ran = Ran::from(command.output().unwrap()).ok().says("is full");
    assert!(ran.stdout.ends_with("\nkept\n"), "{}", ran.stdout);
}

#[test]
fn a_picture_goes_to_whichever_model_can_see() {
    let mut project = project();
    project.write("dot.png", base64::prelude::BASE64_STANDARD.decode(PIXEL).unwrap());
    let look = r#"agent -p 'call view_file {"path": "dot.png", "question": "Which colour?"}'"#;
    project.harness2(look).ok().says(PIXEL);

    project.model.switch_to(|request| {
        match (request.body.to_string().contains(PIXEL), request.body["model"] == "eyes") {
            (true, true) => Reply::say("Red."),
            (true, false) => Reply::error(400, "this model takes no images"),
            _ => obedient(request),
        }
    });
    project.harness2(look).ok().says("Heard: The pictures could not be sent");
    project
        .set("HARNESS2_VISION_MODEL", "mock/eyes")
        .harness2(look)
        .ok()
        .says("saw the picture says: Red.");
    assert_has(
        &project
            .model
            .take()
            .iter()
            .find(|request| request.body["model"] == "eyes")
            .unwrap()
            .latest(),
        "Which colour?",
    );
}

#[test]
fn notes_last_for_their_project_and_no_rollout_has_them() {
    let project = project();
    does(
        &project,
        "",
        &[
            (call("knowledge_write", json!({"name": "build", "content": "Use make."})), "Noted"),
            (call("knowledge_write", json!({"name": "old", "content": "Stale words."})), "Noted"),
            (
                call(
                    "knowledge_replace",
                    json!({"name": "build", "old_text": "make", "new_text": "just"}),
                ),
                "Noted",
            ),
            (call("knowledge_delete", json!({"name": "old"})), "Deleted"),
            (call("knowledge_write", json!({"name": "../up", "content": ""})), "Name the note"),
            (
                call("knowledge_write", json!({"name": "big", "content": "x".repeat(13_000)})),
                "over the limit",
            ),
        ],
    );
    let system = |flags: &str| {
        project.harness2(&format!("agent -p hi {flags}")).ok();
        project.model.take().pop().unwrap().system
    };
    assert!(system("").contains("Use just.") && !system("").contains("Stale"));
    project.write("other/a", "");
    assert_lacks(&system("--workspace other"), "Use just.");

    project.add_task("books/a");
    project.model.switch_to(standard);
    project.run("").ok();
    assert!(
        project
            .model
            .requests()
            .iter()
            .all(|request| request.tools.len() == 9 && !request.system.contains("Use just."))
    );
}

fn site() -> Site {
    let result = |url: &str| json!({"title": "Rates", "url": url, "content": "It is 4%.", "description": "It is <strong>5%</strong>."});
    let results =
        json!([result("https://example.org/rates"), result("https://github.com/answers")]);
    let page = format!(
        "<script>code()</script><h1>Rates</h1><p>See <a href='/more'>more</a>.</p><p>{}</p>The end.",
        "word ".repeat(7000)
    );
    Site::serve(vec![
        ("/search", "application/json", json!({"results": results}).to_string().into()),
        (
            "/web/search",
            "application/json",
            json!({"web": {"results": results}}).to_string().into(),
        ),
        ("/page", "text/html; charset=utf-8", page.into()),
        (
            "/memo",
            "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
            docx(&paragraph("A memo.")),
        ),
    ])
}

#[test]
fn the_web_is_read_and_searched_where_there_is_one() {
    let (mut project, site) = (project(), site());
    let read = |path: &str, start: usize| {
        call("read_url_content", json!({"url": format!("{}{path}", site.url), "start": start}))
    };
    let search = call("search_web", json!({"query": "rates & fees"}));
    does(
        &project,
        &format!("--allow-host {}", site.url),
        &[
            (read("/page", 0), "# Rates\n\nSee [more][1]."),
            (read("/page", 30_000), "The end."),
            (read("/memo", 0), "A memo."),
            (read("/missing", 0), "404"),
            (call("read_url_content", json!({"url": "file:///etc/hostname"})), "http or https"),
            (search.clone(), "There is no tool"),
        ],
    );
    project.set("BRAVE_BASE_URL", &site.url).set("BRAVE_API_KEY", "brave-key-0123456789");
    does(&project, "", &[(search.clone(), "https://example.org/rates\nIt is 5%.")]);
    assert!(
        site.has_heard("q=rates+%26+fees") && site.has_heard("x-subscription-token: brave-key")
    );
    project.set("HARNESS2_SEARXNG_URL", &site.url);
    does(&project, "", &[(search.clone(), "It is 4%.")]);
    does(
        &project,
        "--network model",
        &[(search, "There is no tool"), (read("/page", 0), "There is no tool")],
    );
}

#[test]
fn jobbench_rollouts_search_without_the_key_and_a_dead_engine_is_no_result() {
    let site = site();
    let script = except(|request| match (request.role, request.results.len()) {
        (Role::Solver, 0) => Some(call("search_web", json!({"query": "rates"}))),
        (Role::Solver, 1) => Some(Reply::shell("env; echo done > output/a.md")),
        _ => None,
    });
    let mut project = Project::on("jb", "native", script);
    project.add_job("clerk/task1", &[(1, 1, 0)]);
    project
        .set("BRAVE_BASE_URL", &format!("{}/gone", site.url))
        .set("BRAVE_API_KEY", "brave-key-0123456789");
    project.run("").says("the search engine failed");
    assert!(project.jobs().is_empty());
    project.set("BRAVE_BASE_URL", &site.url).run("").ok();
    let last = project.model.of(Role::Solver).pop().unwrap();
    assert!(last.results[0].contains("example.org") && !last.results[0].contains("github.com"));
    assert!(
        last.tools.contains(&"read_url_content".to_owned())
            && !last.results[1].contains("brave-key")
    );
}
