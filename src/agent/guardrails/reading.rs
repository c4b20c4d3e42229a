//! What a command line would do, as subjects for the rules. Nothing is run.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::syntax::{self, Script, SimpleCommand, UNKNOWN, Variables, Word};
use super::{escapes, programs};
use crate::agent::workspace::Workspace;
use crate::base::text;
use crate::formats::harness::guardrails::{Aspect, Subject};

/// The most text that one command line may expand to. Linux starts no command of over 128 KB.
const MAX_BYTES: usize = 2 << 20;
const MAX_NESTING: usize = 16;
/// How far back in a pipeline a program's input is traced.
const MAX_UPSTREAM_COMMANDS: usize = 16;
/// Stands for a blank within a word, so that a quoted sentence does not look like arguments.
const INNER_BLANK: &str = "␣";

/// `dir` is where the command would start.
pub fn subjects(command: &str, dir: &Path, workspace: &Workspace) -> Vec<Subject> {
    let known = [("HOME", "~"), ("PWD", "."), ("TMPDIR", "/tmp"), ("IFS", " ")];
    let mut reading = Reading {
        workspace,
        dir: dir.to_owned(),
        earlier_dirs: Vec::new(),
        variables: known.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        subjects: Vec::new(),
        bytes_left: MAX_BYTES,
        nesting: 0,
        is_complete: true,
    };
    reading.script(command);
    let mut subjects = reading.subjects;
    if !reading.is_complete {
        subjects.push(Aspect::Unparsed.of(text::head(command, 200)));
    }
    subjects.into_iter().unique().collect()
}

struct Reading<'a> {
    workspace: &'a Workspace,
    dir: PathBuf,
    /// The folders that `popd` and `cd -` go back to.
    earlier_dirs: Vec<PathBuf>,
    variables: Variables,
    subjects: Vec<Subject>,
    bytes_left: usize,
    nesting: usize,
    is_complete: bool,
}

/// What a command gets from those before it.
#[derive(Default)]
struct Upstream {
    /// The commands whose output it gets.
    sources: Vec<String>,
    /// The command's stdin, if the command line spells it out.
    text: Option<String>,
    /// What `xargs` or `find` would put into the command's arguments.
    items: Vec<String>,
}

fn name_of(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn texts(command: &SimpleCommand) -> Vec<String> {
    command.words.iter().map(|word| word.text.clone()).collect()
}

/// The command's words, with `…` in the place of each inert one.
fn words_shown(command: &SimpleCommand, inert: &[Range<usize>]) -> Vec<String> {
    let shown =
        |word: &Word| if inert.contains(&word.span) { "…".into() } else { word.text.clone() };
    command.words.iter().map(shown).collect()
}

fn spelt(name: &str, arguments: &[String]) -> String {
    let words = arguments.iter().map(|word| word.replace(char::is_whitespace, INNER_BLANK));
    [name.to_owned()].into_iter().chain(words).join(" ")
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
        if self.take_bytes(text.len() + 1) {
            self.subjects.push(aspect.of(text));
        }
    }

    fn take_bytes(&mut self, bytes: usize) -> bool {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        self.is_complete &= self.bytes_left > 0;
        self.bytes_left > 0
    }

    fn nested(&mut self, bytes: usize, read: impl FnOnce(&mut Self)) {
        self.is_complete &= self.nesting < MAX_NESTING;
        if self.nesting < MAX_NESTING && self.take_bytes(bytes) {
            self.nesting += 1;
            read(self);
            self.nesting -= 1;
        }
    }

    fn script(&mut self, source: &str) {
        self.nested(source.len(), |reading| {
            let script = syntax::parse(source, &mut reading.variables);
            reading.is_complete &= !script.has_errors;
            let words: Vec<_> = script.commands.iter().map(texts).collect();
            let (mut blanks, acted_on) = (script.comments.clone(), acted_on(&script, &words));
            let (mut entered, mut to_restore) = (script.subshells.clone(), Vec::new());
            // Subshells are popped in the order in which they begin, the outermost first.
            entered.retain(|subshell| !subshell.is_empty());
            entered.sort_by_key(|subshell| (Reverse(subshell.start), subshell.end));
            for (index, command) in script.commands.iter().enumerate() {
                while let Some(subshell) = entered.pop_if(|subshell| subshell.start <= index) {
                    to_restore.push((subshell.end, reading.dir.clone()));
                }
                let mut inert = inert_spans(command, &words[index]);
                inert.retain(|_| !acted_on.contains(&index));
                let shown = words_shown(command, &inert);
                reading.paths(Aspect::Read, &command.reads);
                reading.paths(Aspect::Write, &command.writes);
                // A redirection alone empties its file.
                let prints_nothing =
                    shown == [":"] || shown == ["true"] || shown == ["cat", "/dev/null"];
                for path in command.writes.iter().filter(|_| shown.is_empty() || prints_nothing) {
                    reading.add(Aspect::Command, format!("truncate -s 0 {path}"));
                }
                reading.command(&shown, &upstream_of(command, &script, &words));
                blanks.extend(inert);
                while let Some((_, dir)) = to_restore.pop_if(|(end, _)| *end <= index + 1) {
                    reading.dir = dir;
                }
            }
            reading.add(Aspect::Text, without_text(source, &blanks));
        });
    }

    fn command(&mut self, words: &[String], upstream: &Upstream) {
        let Some((program, arguments)) = words.split_first() else { return };
        let name = name_of(program);
        let arguments = programs::essential(name, arguments);
        let line = spelt(name, arguments);
        self.add(Aspect::Text, line.replace(INNER_BLANK, " "));
        for source in &upstream.sources {
            self.add(Aspect::Pipeline, format!("{source} | {line}"));
        }
        self.add(Aspect::Command, line);
        if let Some(script) = programs::script(name, arguments) {
            let dir = self.dir.clone();
            self.script(&script);
            if name != "eval" {
                self.dir = dir;
            }
        } else if let Some(inner) = programs::wrapped(name, arguments) {
            match name {
                "xargs" | "parallel" => self.on_items(inner, upstream),
                _ => self.nested(0, |reading| reading.command(inner, upstream)),
            }
        } else if name == "find" {
            let upstream = Upstream { items: programs::found(arguments), ..Upstream::default() };
            programs::actions_of_find(arguments)
                .iter()
                .for_each(|action| self.on_items(action, &upstream));
        } else {
            self.program(name, arguments, upstream);
        }
    }

    fn on_items(&mut self, words: &[String], upstream: &Upstream) {
        let unknown = [UNKNOWN.to_owned()];
        for item in if upstream.items.is_empty() { &unknown[..] } else { &upstream.items } {
            let mut filled: Vec<_> = words.iter().map(|word| word.replace("{}", item)).collect();
            filled.extend((filled == words).then(|| item.clone()));
            self.nested(filled.iter().map(String::len).sum(), |reading| {
                reading.command(&filled, &Upstream::default())
            });
        }
    }

    fn program(&mut self, name: &str, arguments: &[String], upstream: &Upstream) {
        if let Some(text) = &upstream.text {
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
            if self.take_bytes(dir.as_os_str().len()) {
                self.earlier_dirs.push(std::mem::replace(&mut self.dir, dir));
            }
        }
        let effects = programs::effects(name, arguments);
        self.paths(Aspect::Read, &effects.read);
        self.paths(Aspect::Write, &effects.written);
        self.paths(Aspect::Remove, &effects.removed);
        let downloads = ["curl", "wget"].contains(&name);
        for word in arguments.iter().filter(|word| downloads || word.contains("://")) {
            self.add(Aspect::Url, word.clone());
        }
    }

    fn paths(&mut self, aspect: Aspect, paths: &[impl AsRef<str>]) {
        for path in paths.iter().map(AsRef::<str>::as_ref) {
            if self.bytes_left > 0 && path != "…" && !path.contains("://") {
                self.add(aspect, self.workspace.path_for_rules(path, &self.dir));
            }
        }
    }
}

fn upstream_commands(command: &SimpleCommand) -> impl Iterator<Item = usize> {
    let nearest = |range: &Range<usize>| range.clone().rev().take(MAX_UPSTREAM_COMMANDS);
    nearest(&command.piped_from).chain(nearest(&command.substituted))
}

/// The commands whose output goes to a program that may act on it, directly or through a file.
fn acted_on(script: &Script, words: &[Vec<String>]) -> HashSet<usize> {
    let commands = script.commands.iter().zip(words);
    let acting = commands.filter(|(_, words)| !programs::only_reads_text(innermost(words).0));
    let acting_words = acting.clone().flat_map(|(_, words)| words);
    let named: HashSet<_> = acting_words.map(|word| word.trim_start_matches("./")).collect();
    let is_used = |index: &usize| {
        script.commands[*index].input.is_some()
            && script.commands[*index].writes.iter().any(|path| named.contains(path.as_str()))
    };
    acting
        .flat_map(|(command, _)| upstream_commands(command))
        .chain((0..words.len()).filter(is_used))
        .filter(|index| ["echo", "printf", "cat"].contains(&innermost(&words[*index]).0))
        .collect()
}

fn inert_spans(command: &SimpleCommand, words: &[String]) -> Vec<Range<usize>> {
    let (name, arguments) = innermost(words);
    let given = &command.words[words.len() - arguments.len()..];
    let inert = programs::inert(name, arguments).into_iter().map(|index| &given[index]);
    // A printed variable may hold a secret, so the rules must still see it.
    let inert =
        inert.filter(|word| !(["echo", "printf"].contains(&name) && word.text.contains('$')));
    let input = command.input.iter().filter(|_| programs::only_reads_text(name));
    inert.take(1000).chain(input).map(|word| word.span.clone()).collect()
}

fn upstream_of(command: &SimpleCommand, script: &Script, words: &[Vec<String>]) -> Upstream {
    let source = |index: usize| {
        let (name, arguments) = innermost(&words[index]);
        text::head(&spelt(name, arguments), 200).to_owned()
    };
    let input_of = |command: &SimpleCommand| command.input.as_ref().map(|input| input.text.clone());
    let sources = upstream_commands(command).map(source).collect();
    let mut upstream = Upstream { sources, ..Upstream::default() };
    if let Some(index) = command.piped_from.clone().last() {
        match innermost(&words[index]) {
            ("find", arguments) => upstream.items = programs::found(arguments),
            ("cat", []) => upstream.text = input_of(&script.commands[index]),
            ("echo" | "printf", arguments) => {
                let mut printed = arguments.iter().skip_while(|word| word.starts_with(['-', '%']));
                let text = escapes::of_c_string(&printed.join(" "));
                upstream.items = text.split_whitespace().map(str::to_owned).collect();
                upstream.text = Some(text);
            }
            _ => {}
        }
    }
    Upstream { text: input_of(command).or(upstream.text), ..upstream }
}

fn without_text(source: &str, blanks: &[Range<usize>]) -> String {
    let mut bytes = source.as_bytes().to_vec();
    blanks.iter().for_each(|span| bytes[span.clone()].fill(0));
    bytes.dedup_by(|byte, before| *byte == 0 && *before == 0);
    String::from_utf8_lossy(&bytes).replace('\0', "…")
}
