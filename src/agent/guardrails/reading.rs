//! What a command line would do, as subjects for the rules. Nothing is run.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::syntax::{self, Script, Simple, UNKNOWN, Variables};
use super::{escapes, programs};
use crate::agent::workspace::Workspace;
use crate::harness::guardrails::{Aspect, Subject};

/// Of all the text that one command line comes to. Linux starts no command of over 128 KB.
const MAX_BYTES: usize = 2 << 20;
const MAX_NESTING: usize = 16;
/// How far back in a pipeline a program's input is traced.
const MAX_FEEDERS: usize = 16;
/// Stands for a blank within a word, so that a quoted sentence does not look like arguments.
const INNER_BLANK: &str = "␣";

/// `dir` is where the command would start.
pub fn subjects(command: &str, dir: &Path, workspace: &Workspace) -> Vec<Subject> {
    let known = [("HOME", "~"), ("PWD", "."), ("TMPDIR", "/tmp"), ("IFS", " ")];
    let mut reading = Reading {
        workspace,
        dir: dir.to_owned(),
        earlier_dirs: Vec::new(),
        variables: known
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
        subjects: Vec::new(),
        room: MAX_BYTES,
        nesting: 0,
        is_whole: true,
    };
    reading.script(command);
    let unparsed =
        (!reading.is_whole).then(|| Aspect::Unparsed.of(crate::text::head(command, 200)));
    let mut seen = HashSet::new();
    reading
        .subjects
        .into_iter()
        .chain(unparsed)
        .filter(|subject| seen.insert(subject.clone()))
        .collect()
}

struct Reading<'a> {
    workspace: &'a Workspace,
    dir: PathBuf,
    /// For `popd` and `cd -`.
    earlier_dirs: Vec<PathBuf>,
    variables: Variables,
    subjects: Vec<Subject>,
    room: usize,
    nesting: usize,
    is_whole: bool,
}

/// What a command gets from those before it.
#[derive(Default)]
struct Feed {
    /// The programs that it comes from.
    sources: Vec<String>,
    /// Its stdin, where that is written out.
    text: Option<String>,
    /// What `xargs` or `find` would put into its arguments.
    items: Vec<String>,
}

fn name_of(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn texts(command: &Simple) -> Vec<String> {
    command.words.iter().map(|word| word.text.clone()).collect()
}

fn spelt(name: &str, arguments: &[String]) -> String {
    let words = arguments.iter().map(|word| word.replace(char::is_whitespace, INNER_BLANK));
    [name.to_owned()].into_iter().chain(words).collect::<Vec<_>>().join(" ")
}

/// The program that is left when the wrappers are taken off, and its arguments.
fn innermost(mut words: &[String]) -> (&str, &[String]) {
    loop {
        let Some((program, arguments)) = words.split_first() else { return ("", words) };
        match programs::wrapped(name_of(program), arguments) {
            Some(inner) => words = inner,
            None => return (name_of(program), arguments),
        }
    }
}

impl Reading<'_> {
    fn add(&mut self, aspect: Aspect, text: String) {
        if self.take_room(text.len() + 1) {
            self.subjects.push(aspect.of(text));
        }
    }

    fn take_room(&mut self, bytes: usize) -> bool {
        self.room = self.room.saturating_sub(bytes);
        self.is_whole &= self.room > 0;
        self.room > 0
    }

    fn nested(&mut self, bytes: usize, read: impl FnOnce(&mut Self)) {
        self.is_whole &= self.nesting < MAX_NESTING;
        if self.nesting < MAX_NESTING && self.take_room(bytes) {
            self.nesting += 1;
            read(self);
            self.nesting -= 1;
        }
    }

    fn script(&mut self, source: &str) {
        self.nested(source.len(), |reading| {
            let script = syntax::parse(source, &mut reading.variables);
            reading.is_whole &= !script.has_errors;
            let words: Vec<_> = script.commands.iter().map(texts).collect();
            let (mut blanks, obeyed) = (script.comments.clone(), obeyed(&script, &words));
            let (mut entered, mut to_restore) = (script.subshells.clone(), Vec::new());
            // The next to begin is last, and of those that begin together the outermost.
            entered.retain(|subshell| !subshell.is_empty());
            entered.sort_by_key(|subshell| (Reverse(subshell.start), subshell.end));
            for (place, command) in script.commands.iter().enumerate() {
                while let Some(subshell) = entered.pop_if(|subshell| subshell.start <= place) {
                    to_restore.push((subshell.end, reading.dir.clone()));
                }
                let inert = if obeyed.contains(&place) {
                    Vec::new()
                } else {
                    inert_spans(command, &words[place])
                };
                let shown = command
                    .words
                    .iter()
                    .map(|word| if inert.contains(&word.span) { "…" } else { &word.text });
                let shown: Vec<_> = shown.map(str::to_owned).collect();
                reading.paths(Aspect::Read, &command.reads);
                reading.paths(Aspect::Write, &command.writes);
                // A redirection alone empties its file.
                if shown.is_empty()
                    || shown == [":"]
                    || shown == ["true"]
                    || shown == ["cat", "/dev/null"]
                {
                    command.writes.iter().for_each(|path| {
                        reading.add(Aspect::Command, format!("truncate -s 0 {path}"))
                    });
                }
                reading.command(&shown, &feed_of(command, &script, &words));
                blanks.extend(inert);
                while let Some((_, dir)) = to_restore.pop_if(|(end, _)| *end <= place + 1) {
                    reading.dir = dir;
                }
            }
            reading.add(Aspect::Text, without_text(source, &blanks));
        });
    }

    fn command(&mut self, words: &[String], feed: &Feed) {
        let Some((program, arguments)) = words.split_first() else { return };
        let name = name_of(program);
        let arguments = programs::essential(name, arguments);
        let line = spelt(name, arguments);
        self.add(Aspect::Text, line.replace(INNER_BLANK, " "));
        feed.sources
            .iter()
            .for_each(|source| self.add(Aspect::Pipeline, format!("{source} | {line}")));
        self.add(Aspect::Command, line);
        if let Some(script) = programs::script(name, arguments) {
            let dir = self.dir.clone();
            self.script(&script);
            if name != "eval" {
                self.dir = dir;
            }
        } else if let Some(inner) = programs::wrapped(name, arguments) {
            match name {
                "xargs" | "parallel" => self.on_items(inner, feed),
                _ => self.nested(0, |reading| reading.command(inner, feed)),
            }
        } else if name == "find" {
            let feed = Feed { items: programs::found(arguments), ..Feed::default() };
            programs::actions_of_find(arguments)
                .iter()
                .for_each(|action| self.on_items(action, &feed));
        } else {
            self.program(name, arguments, feed);
        }
    }

    fn on_items(&mut self, words: &[String], feed: &Feed) {
        let unknown = [UNKNOWN.to_owned()];
        for item in if feed.items.is_empty() { &unknown[..] } else { &feed.items } {
            let mut filled: Vec<_> = words.iter().map(|word| word.replace("{}", item)).collect();
            filled.extend((filled == words).then(|| item.clone()));
            self.nested(filled.iter().map(String::len).sum(), |reading| {
                reading.command(&filled, &Feed::default())
            });
        }
    }

    fn program(&mut self, name: &str, arguments: &[String], feed: &Feed) {
        if let Some(text) = &feed.text {
            let has_no_file = arguments.iter().all(|word| word.starts_with('-'))
                || programs::has_flag(arguments, &['s'], "--stdin");
            if programs::SHELLS.contains(&name) && has_no_file {
                self.script(text);
            } else if !programs::only_reads_text(name) {
                let input = spelt("<<<", std::slice::from_ref(text));
                self.add(Aspect::Command, format!("{} {input}", spelt(name, arguments)));
            }
        }
        if name == "popd" || (name == "cd" && arguments == ["-"]) {
            self.dir = self.earlier_dirs.pop().unwrap_or_else(|| self.dir.clone());
        } else if name == "cd" || name == "pushd" {
            let target =
                arguments.iter().find(|word| !word.starts_with('-')).map_or("~", String::as_str);
            let dir = self.workspace.absolute(target, &self.dir);
            if self.take_room(dir.as_os_str().len()) {
                self.earlier_dirs.push(std::mem::replace(&mut self.dir, dir));
            }
        }
        let effects = programs::effects(name, arguments);
        self.paths(Aspect::Read, &effects.read);
        self.paths(Aspect::Write, &effects.written);
        self.paths(Aspect::Remove, &effects.removed);
        for word in
            arguments.iter().filter(|word| word.contains("://") || ["curl", "wget"].contains(&name))
        {
            self.add(Aspect::Url, word.clone());
        }
    }

    fn paths(&mut self, aspect: Aspect, paths: &[impl AsRef<str>]) {
        for path in
            paths.iter().map(AsRef::as_ref).filter(|path| *path != "…" && !path.contains("://"))
        {
            if self.room > 0 {
                self.add(aspect, self.workspace.as_rules_see(path, &self.dir));
            }
        }
    }
}

fn feeders(command: &Simple) -> impl Iterator<Item = usize> {
    command
        .piped_from
        .clone()
        .rev()
        .take(MAX_FEEDERS)
        .chain(command.substituted.clone().rev().take(MAX_FEEDERS))
}

/// The commands whose output goes to a program that may act on it, directly or through a file.
fn obeyed(script: &Script, words: &[Vec<String>]) -> HashSet<usize> {
    let acting = script
        .commands
        .iter()
        .zip(words)
        .filter(|(_, words)| !programs::only_reads_text(innermost(words).0));
    let named: HashSet<_> = acting
        .clone()
        .flat_map(|(_, words)| words)
        .map(|word| word.trim_start_matches("./"))
        .collect();
    let is_used = |place: &usize| {
        script.commands[*place].input.is_some()
            && script.commands[*place].writes.iter().any(|path| named.contains(path.as_str()))
    };
    acting
        .flat_map(|(command, _)| feeders(command))
        .chain((0..words.len()).filter(is_used))
        .filter(|place| ["echo", "printf", "cat"].contains(&innermost(&words[*place]).0))
        .collect()
}

fn inert_spans(command: &Simple, words: &[String]) -> Vec<Range<usize>> {
    let (name, arguments) = innermost(words);
    let inert = programs::inert(name, arguments)
        .into_iter()
        .map(|place| &command.words[words.len() - arguments.len() + place]);
    // What a variable holds is printed, and may be a secret.
    let inert =
        inert.filter(|word| !(["echo", "printf"].contains(&name) && word.text.contains('$')));
    let input = command.input.iter().filter(|_| programs::only_reads_text(name));
    inert.take(1000).chain(input).map(|word| word.span.clone()).collect()
}

fn feed_of(command: &Simple, script: &Script, words: &[Vec<String>]) -> Feed {
    let source = |place: usize| {
        let (name, arguments) = innermost(&words[place]);
        crate::text::head(&spelt(name, arguments), 200).to_owned()
    };
    let mut feed = Feed { sources: feeders(command).map(source).collect(), ..Feed::default() };
    if let Some(place) = command.piped_from.clone().last() {
        match innermost(&words[place]) {
            ("find", arguments) => feed.items = programs::found(arguments),
            ("cat", []) => {
                feed.text = script.commands[place].input.as_ref().map(|input| input.text.clone())
            }
            ("echo" | "printf", arguments) => {
                let printed = arguments.iter().skip_while(|word| word.starts_with(['-', '%']));
                let text = escapes::of_c_string(&printed.cloned().collect::<Vec<_>>().join(" "));
                (feed.items, feed.text) =
                    (text.split_whitespace().map(str::to_owned).collect(), Some(text));
            }
            _ => {}
        }
    }
    Feed { text: command.input.as_ref().map(|input| input.text.clone()).or(feed.text), ..feed }
}

fn without_text(source: &str, blanks: &[Range<usize>]) -> String {
    let mut bytes = source.as_bytes().to_vec();

    blanks.iter().for_each(|span| bytes[span.clone()].fill(0));
    bytes.dedup_by(|byte, before| *byte == 0 && *before == 0);
    String::from_utf8_lossy(&bytes).replace('\0', "…")
}
