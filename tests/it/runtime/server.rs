//! `harness2 agent serve`.

use std::io::Write;
use std::process::Stdio;

use super::*;

#[test]
#[ignore = "needs protoc and websockets for Python"]
fn a_python_client_made_from_the_proto_file_holds_a_conversation() {
    let (project, root) = (project(), env!("CARGO_MANIFEST_DIR"));
    let python = || project.command(tool("python/bin/python"));
    let generate =
        ["-m", "grpc_tools.protoc", &format!("-I{root}/proto"), "--python_out=.", "agent.proto"];
    Ran::from(python().args(generate).output().unwrap()).ok();
    let client = [&format!("{root}/tests/server/client.py"), env!("CARGO_BIN_EXE_harness2")];
    let mut client =
        python().args(client).env("PYTHONPATH", ".").stderr(Stdio::inherit()).spawn().unwrap();
    assert!(client.wait().unwrap().success());
    let server = format!("/proc/{}/exe", Ran::of(client).stdout.trim().parse::<u32>().unwrap());
    wait_until("the server ends with its parent", || std::fs::read_link(&server).is_err());
}

#[test]
fn a_bad_config_is_answered_where_the_client_listens() {
    let project = project();
    for (config, words) in [
        (r#"{"modle": "a/b"}"#, "--model"),
        ("[1]", "not valid"),
        ("", "there is none"),
        (r#"{"workspace": "gone"}"#, "not a folder"),
    ] {
        let mut server = project.prepare("agent serve").stdin(Stdio::piped()).spawn().unwrap();
        server.stdin.take().unwrap().write_all(config.as_bytes()).unwrap();
        let ran = Ran::of(server);
        assert_has(ran.json()["error"].as_str().unwrap(), words);
        assert_ne!(ran.code, Some(0));
    }
}
