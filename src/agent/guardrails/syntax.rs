//! Bash text as a flat list of simple commands, with quoting undone and known variables filled in.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use tree_sitter::{Node, Parser};

use super::escapes;

/// Stands for text that only running the command would give.
pub const UNKNOWN: &str = "$(…)";
const MAX_DEPTH: usize = 200;
/// A variable that doubles on each line must not fill the memory.
const MAX_VALUE_BYTES: usize = 1024;

pub type Variables = HashMap<String, String>;

#[derive(Clone, Default)]
pub struct Word {
    pub text: String,
    /// Where the word stands in the source.
    pub span: Range<usize>,
}

#[derive(Default)]
pub struct SimpleCommand {
    pub words: Vec<Word>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// A here-document or here-string.
    pub input: Option<Word>,
    /// The commands whose output comes to this command's stdin, by their index in the script.
    pub piped_from: Range<usize>,
    /// The commands that are substituted into this command's words.
    pub substituted: Range<usize>,
}

#[derive(Default)]
pub struct Script {
    /// The commands, in the order in which they would start.
    pub commands: Vec<SimpleCommand>,
    pub comments: Vec<Range<usize>>,
    /// The commands of each subshell, after which the working directory is as it was.
    pub subshells: Vec<Range<usize>>,
    pub has_errors: bool,
}

pub fn parse(source: &str, variables: &mut Variables) -> Script {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits the parser");
    let tree = parser.parse(source, None).expect("a parser with a language gives a tree");
    let script = Script { has_errors: tree.root_node().has_error(), ..Script::default() };
    let mut walk = Walk { source, variables, script, pipe: 0..0, depth: 0 };
    walk.statement(tree.root_node());
    walk.script
}

struct Walk<'a> {
    source: &'a str,
    variables: &'a mut Variables,
    script: Script,
    /// The commands whose output goes to the stage of a pipeline that is being read.
    pipe: Range<usize>,
    depth: usize,
}

fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn field<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

impl<'a> Walk<'a> {
    fn text(&self, node: Node) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn count(&self) -> usize {
        self.script.commands.len()
    }

    fn deeper<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MAX_DEPTH {
            self.script.has_errors = true;
            return T::default();
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    fn statement(&mut self, mut node: Node) {
        // `a && b && c` nests to the left, and a long chain is not a deep one.
        let mut later = Vec::new();
        while let ("list", Some((first, rest))) = (node.kind(), parts(node).split_first()) {
            later.extend(rest.iter().rev());
            node = *first;
        }
        for node in [node].into_iter().chain(later.into_iter().rev()) {
            self.deeper(|walk| walk.single(node));
        }
    }

    fn single(&mut self, node: Node) {
        match node.kind() {
            "comment" => self.script.comments.push(node.byte_range()),
            "command" => self.command(node),
            "subshell" => {
                let start = self.count();
                parts(node).into_iter().for_each(|part| self.statement(part));
                self.script.subshells.push(start..self.count());
            }
            "pipeline" => self.pipeline(node, self.pipe.clone()),
            "redirected_statement" => self.redirected(node),
            "variable_assignment" => self.assign(node, "name"),
            "for_statement" => {
                self.assign(node, "variable");
                field(node, "body").into_iter().for_each(|body| self.statement(body));
            }
            _ => parts(node).into_iter().for_each(|part| self.statement(part)),
        }
    }

    fn assign(&mut self, node: Node, name: &str) {
        let value = field(node, "value").into_iter().map(|value| self.word(value)).join(" ");
        let value = if value.len() <= MAX_VALUE_BYTES { value } else { UNKNOWN.to_owned() };
        if let Some(name) = node.child_by_field_name(name) {
            self.variables.insert(self.text(name).to_owned(), value);
        }
    }

    fn pipeline(&mut self, node: Node, mut upstream: Range<usize>) {
        let outer = self.pipe.clone();
        for stage in parts(node) {
            let start = if upstream.is_empty() { self.count() } else { upstream.start };
            self.pipe = upstream;
            self.statement(stage);
            upstream = start..self.count();
        }
        self.pipe = outer;
    }

    fn command(&mut self, node: Node) {
        let start = self.count();
        let mut command =
            SimpleCommand { piped_from: self.pipe.clone(), ..SimpleCommand::default() };
        for part in parts(node) {
            match part.kind() {
                "variable_assignment" | "subshell" => self.statement(part),
                "file_redirect" | "herestring_redirect" => self.redirect(part, &mut command),
                _ => self.add_word(part, &mut command),
            }
        }
        command.substituted = start..self.count();
        self.script.commands.push(command);
    }

    fn add_word(&mut self, node: Node, command: &mut SimpleCommand) {
        let (text, span) = (self.word(node), node.byte_range());
        let source = self.text(node);
        let is_split = source.contains(['$', '`']) && !source.contains(['"', '\'']);
        let texts = if is_split { text.split_whitespace().collect() } else { vec![text.as_str()] };
        let words = texts.iter().map(|text| Word { text: text.to_string(), span: span.clone() });
        command.words.extend(words);
    }

    /// The grammar attaches a redirection to a whole list or pipeline, but it belongs to the last command.
    fn redirected(&mut self, node: Node) {
        let start = self.count();
        field(node, "body").into_iter().for_each(|body| self.statement(body));
        let last = (self.count() > start).then(|| self.script.commands.pop()).flatten();
        let (mut command, before) = (last.unwrap_or_default(), self.count());
        let redirects: Vec<_> =
            parts(node).into_iter().filter(|part| part.kind().ends_with("_redirect")).collect();
        redirects.iter().for_each(|redirect| self.redirect(*redirect, &mut command));
        if self.count() > before {
            command.piped_from = before..self.count();
        }
        self.script.commands.push(command);
        // What follows the start of a here-document on its line is a part of it too.
        for redirect in redirects.into_iter().filter(|part| part.kind() == "heredoc_redirect") {
            for rest in parts(redirect).into_iter().filter(|part| part.kind() == "pipeline") {
                self.pipeline(rest, self.count() - 1..self.count());
            }
            field(redirect, "right").into_iter().for_each(|rest| self.statement(rest));
        }
    }

    fn redirect(&mut self, node: Node, command: &mut SimpleCommand) {
        if node.kind() == "file_redirect" {
            let mut targets = field(node, "destination").into_iter();
            let operator = self.text(node).trim_start_matches(|c: char| c.is_ascii_digit());
            let paths =
                if operator.starts_with('<') { &mut command.reads } else { &mut command.writes };
            let target = targets.next().filter(|target| target.kind() != "number");
            paths.extend(target.map(|target| self.word(target)));
            return targets.for_each(|argument| self.add_word(argument, command));
        }
        field(node, "argument").into_iter().for_each(|argument| self.add_word(argument, command));
        field(node, "redirect")
            .into_iter()
            .for_each(|inner| self.deeper(|walk| walk.redirect(inner, command)));
        let body = parts(node)
            .into_iter()
            .rfind(|part| node.kind() == "herestring_redirect" || part.kind() == "heredoc_body");
        command.input = body.map(|body| Word { text: self.word(body), span: body.byte_range() });
    }

    fn word(&mut self, node: Node) -> String {
        self.deeper(|walk| walk.unquoted(node))
    }

    fn unquoted(&mut self, node: Node) -> String {
        let text = self.text(node);
        let within =
            |opening: usize| text.get(opening..text.len().saturating_sub(1)).unwrap_or_default();
        match node.kind() {
            "word" => escapes::of_word(text),
            "raw_string" => within(1).to_owned(),
            "ansi_c_string" => escapes::of_c_string(within(2)),
            "string_content" => escapes::of_string(text),
            "string" => {
                let (mut whole, mut end) = (String::new(), node.start_byte() + 1);
                for part in parts(node) {
                    // Line ends and a lone `$` lie between the parts.
                    whole += self.source.get(end..part.start_byte()).unwrap_or_default();
                    whole += &self.word(part);
                    end = part.end_byte();
                }
                whole
            }
            "concatenation" | "command_name" | "translated_string" => {
                parts(node).into_iter().map(|part| self.word(part)).collect()
            }
            "array" => parts(node).into_iter().map(|part| self.word(part)).join(" "),
            "command_substitution" | "process_substitution" => self.substitution(node),
            kind => {
                parts(node).into_iter().for_each(|part| self.statement(part));
                let is_variable = matches!(kind, "simple_expansion" | "expansion");
                if is_variable { self.variable(text) } else { text.to_owned() }
            }
        }
    }

    fn variable(&self, expansion: &str) -> String {
        let (space, expansion) = expansion.split_at(expansion.find('$').unwrap_or(0));
        let inner =
            expansion.trim_start_matches(['$', '{']).trim_end_matches('}').trim_end_matches("[@]");
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        let value = self.variables.get(name).map(String::as_str).or(default);
        format!("{space}{}", value.unwrap_or(expansion))
    }

    /// The text that a substitution gives: known for a few programs such as `echo`, and else `UNKNOWN`.
    fn substitution(&mut self, node: Node) -> String {
        let (start, outer) = (self.count(), std::mem::take(&mut self.pipe));
        for part in parts(node) {
            if part.kind() == "file_redirect" {
                let mut reading = SimpleCommand::default();
                self.redirect(part, &mut reading);
                self.script.commands.push(reading);
            } else {
                self.statement(part);
            }
        }
        self.pipe = outer;
        self.script.subshells.push(start..self.count());
        let [only] = &self.script.commands[start..] else { return UNKNOWN.to_owned() };
        match &only.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>()[..] {
            _ if node.kind() == "process_substitution" => UNKNOWN.to_owned(),
            ["echo" | "which", rest @ ..] | ["command", "-v", rest @ ..] => rest.join(" "),
            ["printf", text] | ["printf", "%s", text] => escapes::of_c_string(text),
            ["pwd"] => ".".to_owned(),
            ["mktemp", ..] => "/tmp/mktemp".to_owned(),
            _ => UNKNOWN.to_owned(),
        }
    }
}
