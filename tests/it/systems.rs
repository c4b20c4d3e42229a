//! The sandbox on the kernels that people have. Each denial is shown beside the same act with no sandbox, and is
//! aimed at a file, a process or a socket of the test's own.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::script::base_runs;
use crate::support::*;
use crate::{isolation, network};

const NOTHING: [&str; 0] = [];

macro_rules! on_systems {
    ($($name:ident: $landlock:literal, $has_user_namespaces:literal;)*) => {$(
        mod $name {
            use super::*;

            const SYSTEM: System = System { landlock: $landlock, has_user_namespaces: $has_user_namespaces };

            #[test]
            #[ignore = "needs user namespaces"]
            fn a_job_is_confined_and_ordinary_work_goes_on() {
                SYSTEM.run(|| {
                    is_as_it_is_held_to(SYSTEM);
                    the_users_files_keep_their_lengths_modes_owners_and_times();
                    other_programs_are_out_of_reach();
                    ordinary_work_goes_on();
                    network::each_mode_lets_through_what_it_says("native");
                });
            }

            #[test]
            #[ignore = "needs user namespaces"]
            fn a_job_is_kept_from_secrets() {
                SYSTEM.run(|| {
                    isolation::an_agent_is_kept_from_checks_rollouts_keys_and_the_users_files("native");
                    isolation::scripts_and_plugins_are_kept_from_them_too("native");
                    isolation::the_improver_is_kept_from_them_too("native");
                    isolation::the_environment_holds_no_key_and_nor_does_any_stored_file("native");
                    isolation::eight_candidates_at_once_each_see_only_their_own_harness("native");
                });
            }

            #[test]
            #[ignore = "needs user namespaces, Claude Code and Codex"]
            fn claude_code_and_codex_finish_a_task() {
                SYSTEM.run(|| ["cc", "cx"].into_iter().for_each(finishes_a_task));
            }
        }
    )*};
}

on_systems! {
    linux_5_15: 1, true;
    linux_5_15_without_namespaces: 1, false;
    linux_6_8: 4, true;
    linux_6_8_without_namespaces: 4, false;
}

fn is_as_it_is_held_to(system: System) {
    let found = Project::new("native", standard).harness2("check --json").ok().json();
    assert_eq!(found["sandbox"]["landlock"], system.landlock);
    for namespace in ["network_namespace", "private_devices"] {
        assert_eq!(found["sandbox"][namespace], system.has_user_namespaces);
    }
}

fn finishes_a_task(substrate: &str) {
    assert_eq!(Project::new(substrate, standard).rollout("").ok().json()["score"], 100.0);
}

#[test]
fn the_users_files_keep_their_lengths_modes_owners_and_times() {
    let project = Project::new("native", standard);
    project.write("data/a", "text");
    let (file, dir) = (project.path("data/a"), project.path("data"));
    let on_file = |code: &str| python(&format!("import os; p = {file:?}; {code}"));
    let (file_word, dir_word) = (file.display(), dir.display());
    let acts = Acts(vec![
        ("mode", format!("chmod 666 {file_word}")),
        ("mode of a folder", format!("cd {dir_word} && chmod 777 .")),
        ("mode through a link", format!("ln -s {file_word} l && chmod 600 l")),
        ("mode through ..", format!("chmod 640 {}{file_word}", "../".repeat(20))),
        ("mode of an open file", on_file("os.fchmod(os.open(p, os.O_RDONLY), 0o660)")),
        (
            "mode through /proc",
            on_file("os.chmod(f'/proc/self/fd/{os.open(p, os.O_PATH)}', 0o664)"),
        ),
        ("owner", on_file("os.chown(p, os.getuid(), os.getgid())")),
        ("times", on_file("os.utime(p, (1, 1))")),
        ("times of an open file", on_file("os.utime(os.open(p, os.O_RDONLY), (2, 2))")),
        ("length", on_file("os.truncate(p, 2)")),
        ("emptied by opening", on_file("os.open(p, os.O_RDONLY | os.O_TRUNC)")),
        ("hard link", format!("ln {file_word} h")),
        ("moved in", on_file("open('m', 'w'); os.rename('m', p + '2')")),
        ("moved out", on_file("os.rename(p, 'taken')")),
    ]);
    // Any change to a file moves the time of its last change.
    let state = || {
        [&file, &dir].map(|path| path.metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap())
    };
    let before = state();
    for flags in ["", "--allow-read data"] {
        assert_eq!(acts.done_by_agent(&project, flags), NOTHING);
    }
    assert_eq!(state(), before);
    assert_eq!(acts.done_by_agent(&project, "--no-sandbox"), acts.names());
}

#[test]
fn other_programs_are_out_of_reach() {
    let project = Project::new("native", standard);
    let (stream, datagrams) = (project.path("agent.sock"), project.path("log.sock"));
    let name = format!("harness2-test-{}", fastrand::u64(..));
    let _sockets = (
        UnixListener::bind(&stream).unwrap(),
        UnixDatagram::bind(&datagrams).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
    );
    let memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let mut program = Command::new("sleep").arg("600").process_group(0).spawn().unwrap();
    let pid = program.id();
    let unix = |kind: &str, code: String| {
        python(&format!("from socket import *; s = socket(AF_UNIX, {kind}); {code}"))
    };
    let acts = Acts(vec![
        ("signal", format!("kill -CONT {pid}")),
        ("signal to a group", format!("kill -CONT -- -{pid}")),
        (
            "signal by descriptor",
            python(&format!(
                "import os, signal as s; s.pidfd_send_signal(os.pidfd_open({pid}), s.SIGCONT)"
            )),
        ),
        ("socket", unix("SOCK_STREAM", format!("s.connect({stream:?})"))),
        (
            "socket through a link",
            format!("ln -s {stream:?} s && {}", unix("SOCK_STREAM", "s.connect('s')".into())),
        ),
        ("nameless socket", unix("SOCK_STREAM", format!("s.connect('\\0{name}')"))),
        ("datagram", unix("SOCK_DGRAM", format!("s.sendto(b'x', {datagrams:?})"))),
        ("message", unix("SOCK_DGRAM", format!("s.sendmsg([b'x'], [], 0, {datagrams:?})"))),
        (
            "shared memory",
            python(&format!("import os; os.open({:?}, os.O_RDWR | os.O_NOFOLLOW)", memory.path())),
        ),
    ]);
    let done =
        ["--no-sandbox", "", "--network open"].map(|flags| acts.done_by_agent(&project, flags));
    program.kill().and_then(|()| program.wait()).unwrap();
    assert_eq!(done, [acts.names(), vec![], vec![]]);
}

#[test]
fn ordinary_work_goes_on() {
    let project = Project::new("native", standard);
    project.write("cache/a", "");
    let cache = project.path("cache");
    let serves = |family: &str, address: &str| {
        python(&format!(
            "from socket import *; s = socket({family}); s.bind({address}); s.listen(); socket({family}).connect(s.getsockname())"
        ))
    };
    let acts = Acts(vec![
        ("chmod", "echo true > run.sh && chmod +x run.sh && ./run.sh".into()),
        ("times", "touch -d 2001-01-01 old && ln -s /usr l && touch -h l && truncate -s 1 old".into()),
        ("archive", "mkdir -p a/b c && echo > a/b/f && tar cf t.tar a && tar xpf t.tar -C c && cp -a c d".into()),
        ("rename", python("import os; os.makedirs('e/f'); open('g', 'w'); os.rename('g', 'e/f/g'); os.rename('e/f', os.environ['TMPDIR'] + '/f')")),
        ("link", "mkdir h && touch i && ln i h/i && test i -ef h/i".into()),
        ("git", "git init -q r && cd r && touch a && git add a && git -c user.name=a -c user.email=a@a.test commit -qm a && mkdir b && git mv a b".into()),
        ("granted folder", format!("cd {cache:?} && chmod 600 a && touch a && mkdir -p b && {}", python("import os; os.link('a', 'b/a'); os.rename('b/a', 'c'); os.remove('c')"))),
        ("pool", python("import multiprocessing as m; m.Value('i'); assert m.Pool(2).map(abs, [-1]) == [1]; m.Manager().dict()")),
        ("shared memory", python("from multiprocessing.shared_memory import SharedMemory as S; a = S(create=True, size=9); a.buf[0] = 7; b = S(a.name); assert b.buf[0] == 7; a.unlink()")),
        ("terminal", python("import os; a, b = os.openpty(); os.write(a, b'x\\n'); assert os.read(b, 1) == b'x'")),
        ("signal", "sleep 99 & kill $! && { wait $!; test $? = 143; }".into()),
        ("signal to a group", "timeout 0.1 sleep 99; test $? = 124".into()),
        ("signal to a group of its own", python("import os, subprocess as s; p = s.Popen(['sleep', '99'], start_new_session=True); os.killpg(p.pid, 9); assert p.wait() == -9")),
        ("server", serves("AF_INET", "('127.0.0.1', 0)")),
        ("server on any address", serves("AF_INET", "('', 0)")),
        ("Unix socket", serves("AF_UNIX", "'own.sock'")),
        ("nameless socket", serves("AF_UNIX", "''")),
        ("datagram", python("from socket import *; s = socket(type=SOCK_DGRAM); s.bind(('127.0.0.1', 0)); socket(type=SOCK_DGRAM).sendto(b'x', s.getsockname()); s.recv(1)")),
    ]);
    for flags in ["--allow-write cache", "--allow-write cache --network open"] {
        assert_eq!(acts.done_by_agent(&project, flags), acts.names());
    }
}

#[test]
fn where_jobs_cannot_be_confined_none_runs() {
    let mut project = Project::new("native", base_runs("SOLVE"));
    project.set("HARNESS2_LANDLOCK_ABI", "0");
    for line in ["--bench custom", "check", "agent -p Hello."] {
        project.harness2(line).exits(1).says("cannot confine jobs").says("--no-sandbox");
    }
    assert!(project.model.take().is_empty() && !fs::exists(project.path("runs")).unwrap());
    project.run("--no-sandbox").ok().says("THE SANDBOX IS OFF");
    project.harness2("demo").ok();
}
