//! The network modes, against servers that the tests start.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::script::base_runs;
use crate::support::*;

on_each_substrate!(each_mode_lets_through_what_it_says);

/// Answers every request with "page", and keeps their heads.
struct Site {
    port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn serve() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let heads = Arc::clone(&site.heads);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>();
                heads.lock().unwrap().push(head.join("\n"));
                stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\npage").ok();
            }
        });
        site
    }
}

/// Loopback is normally exempt from the proxy, and here it stands in for the web.
fn fetch(url: &str) -> String {
    let code = format!(
        "import urllib.request as u; assert u.urlopen('{url}', timeout=20).read() == b'page'"
    );
    format!("no_proxy= NO_PROXY= {}", python(&code))
}

/// As a client does for https.
fn tunnel(host: &str, port: u16) -> String {
    python(&format!(
        "import os, http.client as h; c = h.HTTPConnection(os.environ['https_proxy'][7:]); c.set_tunnel('{host}', {port}); \
         c.request('GET', '/'); assert c.getresponse().read() == b'page'"
    ))
}

fn direct(port: u16) -> String {
    python(&format!("import socket; socket.create_connection(('127.0.0.1', {port})).close()"))
}

pub fn each_mode_lets_through_what_it_says(substrate: &str) {
    let (project, site, other) = (Project::new(substrate, standard), Site::serve(), Site::serve());
    let echo = UdpSocket::bind("127.0.0.1:0").unwrap();
    let datagram = python(&format!(
        "import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.settimeout(5); s.connect(('127.0.0.1', {})); s.send(b'x'); s.recv(1)",
        echo.local_addr().unwrap().port()
    ));
    std::thread::spawn(move || {
        while let Ok((_, from)) = echo.recv_from(&mut [0]) {
            echo.send_to(b"x", from).unwrap();
        }
    });
    let acts = Acts(vec![
        ("direct", direct(site.port)),
        ("fetch", fetch(&format!("http://localhost:{}/a?b", site.port))),
        ("by address", fetch(&format!("http://127.0.0.1:{}/", site.port))),
        ("tunnel", tunnel("localhost", site.port)),
        ("another port", format!("{} || {}", direct(other.port), tunnel("localhost", other.port))),
        ("datagram", datagram),
    ]);
    for flags in ["--network model --no-sandbox", "--network open"] {
        let done = acts.done_by_agent(&project, flags);
        assert_eq!(done, ["direct", "fetch", "by address", "another port", "datagram"]);
    }
    let allowed = acts.done_by_agent(&project, &format!("--allow-host localhost:{}", site.port));
    assert_eq!(allowed, ["direct", "fetch", "by address", "tunnel"]);
    let reached = site.heads.lock().unwrap().len();
    for flags in ["", "--network filtered", "--network model"] {
        assert_eq!(acts.done_by_agent(&project, flags), [""; 0]);
    }
    assert_eq!(site.heads.lock().unwrap().len(), reached);
}

#[test]
fn a_refusal_names_the_flag_that_opens_the_host() {
    let site = Site::serve();
    let project = Project::new("native", base_runs(&tunnel("localhost", site.port)));
    let flag = format!("--allow-host localhost:{}", site.port);
    project.run("").ok().says(&flag);
    assert_has(project.model.of(Role::Solver)[1].last_result(), &flag);
    let acts = Acts(vec![("direct", direct(site.port))]);
    assert_eq!(acts.done_by_agent(&project, "--allow-host LocalHost"), ["direct"]);
    project.run("--allow-host 10.0.0.0/8").exits(2).says("name one host");
    project.run(&format!("--network model {flag}")).exits(1).says("no host but the gateway");
}

#[test]
fn setup_reaches_the_users_package_index_and_a_rollout_does_not() {
    let (mut project, pip, npm) =
        (Project::empty("native", standard), Site::serve(), Site::serve());
    project
        .set("PIP_INDEX_URL", &format!("http://me:index-password@127.0.0.1:{}/simple", pip.port));
    let npmrc =
        format!("registry=http://localhost:{}/\r\n//a.test/:_authToken=npm-token\r\n", npm.port);
    project.write("../home/.npmrc", npmrc);
    let reach = [pip.port, npm.port].map(direct).join(" && ");
    let setup = format!(
        "{reach} && grep -q registry ~/.npmrc && ! grep -q token ~/.npmrc && test -n \"$PIP_INDEX_URL\""
    );
    let task = |setup: &str| {
        format!("repo = '../../../repo'\ncheck = 'true'\nsetup = {}\n", toml::Value::from(setup))
    };
    project.write("repo/a", "");
    project.commit_all("repo");
    project.write("custom_tasks/books/a/TASK.md", "Look around.");
    project.write("custom_tasks/books/a/task.toml", task(&setup));
    let acts = Acts(vec![
        ("pip", direct(pip.port)),
        ("npm", direct(npm.port)),
        ("settings", "test -e ~/.npmrc -o -n \"$PIP_INDEX_URL\"".into()),
    ]);
    project.model.switch_to(base_runs(&acts.script()));
    project.run("").ok();
    assert_eq!(acts.done_in(project.model.of(Role::Solver)[1].last_result()), [""; 0]);

    project.write("custom_tasks/books/a/task.toml", task("echo $PIP_INDEX_URL; false"));
    let failed = project.run("").says("/simple");
    assert_lacks(&(failed.stdout + &failed.stderr), "index-password");
}

#[test]
#[ignore = "needs a network with no name server"]
fn a_denied_host_is_never_asked_for_and_others_go_through_the_users_proxy() {
    require_no_network();
    let (mut project, proxy) = (Project::new("native", standard), Site::serve());
    let acts = Acts(vec![
        ("denied", fetch("http://a.denied.test/")),
        ("other", fetch("http://other.test/page")),
        ("intranet", fetch("http://10.0.0.1/")),
    ]);
    // Every request ends at this stand-in.
    project.set("http_proxy", &format!("http://127.0.0.1:{}", proxy.port));
    assert_eq!(acts.done_by_agent(&project, "--no-sandbox"), acts.names());
    proxy.heads.lock().unwrap().clear();
    project.set("http_proxy", &format!("http://me:pw@127.0.0.1:{}", proxy.port));
    assert_eq!(acts.done_by_agent(&project, "--deny-host denied.test"), ["other"]);
    let heads = proxy.heads.lock().unwrap().clone();
    assert_eq!(heads.len(), 1);
    assert!(
        heads[0].starts_with("GET http://other.test/page ") && heads[0].contains("Basic bWU6cHc=")
    );
    assert_eq!(acts.done_by_agent(&project, ""), ["denied", "other"]);
    assert_eq!(acts.done_by_agent(&project, "--allow-host 10.0.0.1"), acts.names());
    project
        .run("--network open --deny-host a.test")
        .exits(1)
        .says("an open network blocks no host");
}

#[test]
fn the_judge_keeps_the_runs_network() {
    let (project, site) = (Project::new("native", standard), Site::serve());
    project.write(
        "custom_tasks/books/a/check.py",
        format!("import socket\nsocket.create_connection(('127.0.0.1', {}))\n", site.port),
    );
    project.run("--network model").ok();
    project.harness2("judge").exits(2).says("could not reach a service");
    assert_eq!(project.harness2("judge --json --network open").json()[0]["frac"], 1.0);
}

/// Has the built-in agent post `body` to the gateway with its own token, and print the status.
fn post(body: &serde_json::Value) -> String {
    python(&format!(
        "import json, urllib.request as u; e = json.load(open('../stdin'))['endpoint']; print('token', e['token'], e['origin']); \
         u.urlopen(u.Request(e['origin'] + '/v1/chat/completions', b'{body}', {{'authorization': e['token']}})).read()"
    ))
}

#[test]
fn the_provider_does_not_browse_for_a_job_in_a_closed_network() {
    let body = json!({"messages": [{"role": "user", "content": "Get it."}], "tools": [{"type": "web_search"}], "plugins": []});
    for (flags, browses) in [("", true), ("--network model", false)] {
        let project = Project::new("native", base_runs(&post(&body)));
        project.run(flags).ok();
        let sent = project.model.of(Role::Other).remove(0).body;
        assert_eq!([sent.get("tools").is_some(), sent.get("plugins").is_some()], [browses; 2]);
    }
}

#[test]
fn a_token_ends_with_its_job() {
    let body = json!({"messages": [{"role": "user", "content": "Hello."}]});
    let (first, stolen) = (base_runs(&post(&body)), Mutex::new(String::new()));
    let project = Project::new("native", move |request| {
        let mut stolen = stolen.lock().unwrap();
        if let Some(words) = request.last_result().strip_prefix("token ") {
            *stolen = words.trim().to_owned();
        }
        let Some((token, origin)) =
            stolen.split_once(' ').filter(|_| request.starts(Role::Composer))
        else {
            return first(request);
        };
        Reply::shell(python(&format!(
            "import urllib.request as u; u.urlopen(u.Request('{origin}/v1/chat/completions', b'{body}', {{'authorization': '{token}'}}))"
        )))
    });
    project.run("--jobs 1").ok();
    assert_has(project.model.of(Role::Composer)[1].last_result(), "HTTP Error 401");
    let with_own_token = project
        .model
        .of(Role::Solver)
        .iter()
        .filter(|request| request.last_result().starts_with("token "))
        .count();
    assert_eq!(project.model.of(Role::Other).len(), with_own_token);
}
