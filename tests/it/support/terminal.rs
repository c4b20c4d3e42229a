//! A program on a real pseudo-terminal, typed at as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::Project;

pub struct Terminal {
    pub child: Child,
    master: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen earlier expectations have used up.
    seen: usize,
}

impl Terminal {
    /// `line` is harness2's arguments.
    pub fn start(project: &Project, line: &str) -> Self {
        let master =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::unlockpt(&master).unwrap();
        termios::tcsetwinsize(
            &master,
            Winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let slave = File::from(pty::ioctl_tiocgptpeer(&master, flags).unwrap());
        // It must be the controlling terminal for Ctrl-C to become a signal.
        let mut command = project.command("setsid");
        command
            .args(["--ctty", env!("CARGO_BIN_EXE_harness2")])
            .args(shlex::split(line).unwrap())
            .env("TERM", "xterm");
        let child = command
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave)
            .spawn()
            .unwrap();
        let (master, screen) = (File::from(master), Arc::new(Mutex::new(Vec::new())));
        let (mut output, shown) = (master.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(size @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..size]);
            }
        });
        Self { child, master, screen, seen: 0 }
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// Waits for `text` to appear after what was last expected.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let started = std::time::Instant::now();
        loop {
            let screen = self.screen();
            if let Some(at) = screen[self.seen..].find(text) {
                self.seen += at + text.len();
                return self;
            }
            assert!(
                started.elapsed().as_secs() < 60,
                "expected {text:?} after byte {} of:\n{screen}",
                self.seen
            );
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `prompt`, and types a line.
    #[track_caller]
    pub fn answer(&mut self, prompt: &str, line: &str) -> &mut Self {
        self.expect(prompt).press(line).press("\r").expect("\n")
    }

    /// It must leave the terminal as it found it.
    #[track_caller]
    pub fn exits(&mut self, code: i32) {
        super::wait_until("it ends", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.screen());
        assert!(
            termios::tcgetattr(&self.master)
                .unwrap()
                .local_modes
                .contains(LocalModes::ECHO | LocalModes::ICANON)
        );
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
