//! Real MCP servers.

use super::*;
use crate::support::web::Site;

#[test]
fn a_server_that_cannot_start_is_named() {
    let project = project();
    for (servers, words) in [
        (json!({"a": {"command": "no-such-program"}}), "`no-such-program`: No such file"),
        (json!({"a": {"command": "sh", "args": ["-c", "echo broken >&2"]}}), "broken"),
        (json!({"a": {"command": "sh", "env": {"A": "${UNSET_NAME}"}}}), "UNSET_NAME is not set"),
        (json!({"a": {}}), "either `command` or `url`"),
        (json!([]), "it must look like"),
    ] {
        project.write("mcp.json", json!({"mcpServers": servers}).to_string());
        project.harness2("agent -p hi --mcp mcp.json").exits(1).says(words);
    }
}

#[test]
#[ignore = "needs Playwright MCP and Chromium"]
fn playwright_opens_a_page_and_clicks_a_button() {
    require_no_network();
    let page =
        "<button onclick=\"fetch('/clicked'); this.textContent = 'Thank you'\">Press me</button>";
    let (site, mut project) = (Site::serve(vec![("/page", "text/html", page.into())]), project());
    let args =
        ["--headless", "--isolated", "--no-sandbox", "--executable-path", "/usr/bin/chromium"];
    let server = json!({"command": tool("browser/node_modules/.bin/playwright-mcp"), "args": args});
    project
        .put_on_path(&tool("node/bin"))
        .write("mcp.json", json!({"mcpServers": {"browser": server}}).to_string());
    let url = format!("{}/page", site.url);
    project.model.switch_to(move |request| match request.results.len() {
        0 => call("mcp__browser__browser_navigate", json!({"url": url})),
        1 | 3 => call("mcp__browser__browser_snapshot", json!({})),
        2 => {
            let (_, rest) =
                request.last_result().split_once("\"Press me\" [ref=").expect("the button");
            call(
                "mcp__browser__browser_click",
                json!({"target": rest.split(']').next(), "element": "the button"}),
            )
        }
        4 => call("mcp__browser__browser_take_screenshot", json!({"type": "png", "scale": "css"})),
        _ => Reply::say("Done."),
    });
    project.harness2("agent -p Go. --mcp mcp.json").ok();
    let last = project.model.take().pop().unwrap();
    assert_has(&last.results[3], "Thank you");
    assert_has(&last.latest(), "data:image/png;base64,");
    assert!(site.has_heard("GET /clicked"));
    let scratch = project.path("").canonicalize().unwrap();
    let left = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter(|process| process.path().join("cwd").read_link().is_ok_and(|dir| dir == scratch));
    assert_eq!(left.count(), 0);
}

#[test]
#[ignore = "needs the Python SDK of MCP"]
fn a_server_over_http_is_used_and_read_only_keeps_to_its_reading_tools() {
    let project = project();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/adding.py");
    let mut server = project
        .command(tool("python/bin/python"))
        .args([script, &port.to_string()])
        .spawn()
        .unwrap();
    wait_until("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    project.write(
        "mcp.json",
        json!({"mcpServers": {"sums": {"url": format!("http://127.0.0.1:{port}/mcp")}}})
            .to_string(),
    );
    let (add, reset) =
        (call("mcp__sums__add", json!({"a": 20, "b": 22})), call("mcp__sums__reset", json!({})));
    let tried = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        does(
            &project,
            "--mcp mcp.json",
            &[(call("mcp__sums__add", json!({"a": "x"})), "Error:"), (reset.clone(), "zero")],
        );
        does(&project, "--mcp mcp.json --read-only", &[(add, "42"), (reset, "There is no tool")]);
    }));
    server.kill().and_then(|()| server.wait()).unwrap();
    tried.unwrap();
}
