//! The host's programs, made to run in an image that has another libc, or none, and no Node.js.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Engine;
use super::guest::paths::{MOUNTED, PROGRAM, ROOT};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::text::{self, pattern, shell_word};
use crate::sandbox::Program;

pattern!(LIBRARY, r"(?m)^\s*(?:(\S+) => )?(/.*) \(0x");

pub struct HostRuntime<'a> {
    mounted: &'a Path,
    /// What is mounted for reading, each with its place in the container.
    pub mounts: Vec<(PathBuf, PathBuf)>,
    /// The host's paths that a program's settings may name, each with its place there.
    pub moves: Vec<(PathBuf, PathBuf)>,
}

impl<'a> HostRuntime<'a> {
    /// Writes scripts into `mounted` that start harness2 and `program` inside the container.
    pub fn prepare(program: &Program, engine: &Engine, mounted: &'a Path) -> Result<Self> {
        let mut runtime =
            Self { mounted, mounts: Vec::new(), moves: vec![(mounted.to_owned(), MOUNTED.into())] };
        runtime.add_program("bin/harness2", &Program::harness2_file()?)?;
        if let Some(rg) = engine.helpers.get("rg").filter(|_| program.needs_ripgrep) {
            runtime.add_program("tools/rg", &rg.canonicalize().at(rg)?)?;
        }
        let real = program.path.canonicalize().unwrap_or_else(|_| program.path.clone());
        let is_needed = |path: &&PathBuf| path.is_file() || real.starts_with(path);
        for path in program.grants.read.iter().filter(is_needed) {
            let target = runtime.mount(path);
            runtime.moves.push((path.clone(), target));
        }
        if program.path == Program::harness2("")?.path {
            runtime.moves.push((program.path.clone(), PROGRAM.into()));
        } else if program.path != Path::new("/bin/sh") {
            runtime.add_agent(&real, program, engine)?;
            runtime.moves.push((program.path.clone(), Path::new(MOUNTED).join("bin/agent")));
        }
        runtime.moves.sort_by_key(|(from, _)| std::cmp::Reverse(from.as_os_str().len()));
        Ok(runtime)
    }

    fn add_agent(&mut self, real: &Path, program: &Program, engine: &Engine) -> Result<()> {
        let mut start = Vec::new();
        File::open(real).and_then(|file| file.take(256).read_to_end(&mut start)).at(real)?;
        let start = text::decode(&start);
        match start.lines().next().filter(|line| line.starts_with("#!")) {
            Some(line) if line.contains("node") => {
                let missing = || Error::fatal("there is no `node` on the PATH");
                let node = engine.helpers.get("node").ok_or_else(missing)?;
                self.add_program("bin/node", &node.canonicalize().at(node)?)?;
                let script = self.place_of(real);
                self.write_script("bin/agent", &format!("exec {MOUNTED}/bin/node {script} \"$@\""))
            }
            // A Python launcher only hands over to the program in its package, by far the largest file there.
            Some(line) if line.contains("python") => {
                let package = program.grants.read.iter().filter(|dir| real.starts_with(dir));
                let entries = package.flat_map(walkdir::WalkDir::new).flatten();
                let largest =
                    entries.max_by_key(|entry| entry.metadata().map_or(0, |file| file.len()));
                self.add_program("bin/agent", largest.as_ref().map_or(real, |entry| entry.path()))
            }
            _ => self.add_program("bin/agent", real),
        }
    }

    /// Mounts a file or folder under its own name, as a `node_modules` must be, and gives its place.
    fn mount(&mut self, source: &Path) -> PathBuf {
        let target =
            Path::new(ROOT).join(self.mounts.len().to_string()).join(files::name_of(source));
        self.mounts.push((source.to_owned(), target.clone()));
        target
    }

    /// Where a file is in the container, as a word for a shell.
    fn place_of(&mut self, file: &Path) -> String {
        let within = self.mounts.iter().find_map(|(source, target)| {
            Some(target.join(file.strip_prefix(source).ok()?).components().collect())
        });
        shell_word(&within.unwrap_or_else(|| self.mount(file)).to_string_lossy())
    }

    /// The image's own libraries are used where they will do, since a program that is started
    /// through a loader cannot start itself again.
    fn add_program(&mut self, name: &str, file: &Path) -> Result<()> {
        let listing = Command::new("ldd").arg(file).stdin(Stdio::null()).output().at("ldd")?;
        let (program, libraries) = (self.place_of(file), format!("{ROOT}/lib/{name}"));
        let mut loader = None;
        for library in LIBRARY.captures_iter(&text::decode(&listing.stdout)) {
            let asked_for = library.get(1).map_or(&library[2], |name| name.as_str());
            let target = format!("{libraries}/{}", files::name_of(asked_for.as_ref()));
            let source = fs::canonicalize(&library[2]).at(&library[2])?;
            self.mounts.push((source, target.clone().into()));
            if asked_for.starts_with('/') {
                loader = Some((shell_word(asked_for), shell_word(&target)));
            }
        }
        let fallback = loader.map(|(theirs, ours)| {
            format!(
                "case $({theirs} --list {program} 2>&1 || echo not found) in *'not found'*)\n\
                 exec {ours} --library-path {libraries} {program} \"$@\"\nesac\n"
            )
        });
        self.write_script(name, &format!("{}exec {program} \"$@\"", fallback.unwrap_or_default()))
    }

    fn write_script(&self, name: &str, body: &str) -> Result<()> {
        let path = self.mounted.join(name);
        files::write(&path, format!("#!/bin/sh\n{body}\n"))?;
        fs::set_permissions(&path, Permissions::from_mode(0o755)).at(path)
    }
}
