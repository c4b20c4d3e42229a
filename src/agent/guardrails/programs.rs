//! What common programs do with their arguments.

use crate::base::text::pattern;

pub const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];

/// Programs that run the rest of their line: the options that take a value, and how many operands come first.
const WRAPPERS: &[(&str, &[&str], usize)] = &[
    ("sudo", &["-u", "-g", "-h", "-p", "-C", "-D", "-U", "--user", "--group"], 0),
    ("doas", &["-u"], 0),
    ("pkexec", &["--user"], 0),
    ("env", &["-u", "-C", "--unset", "--chdir"], 0),
    ("command", &[], 0),
    ("builtin", &[], 0),
    ("exec", &["-a"], 0),
    ("busybox", &[], 0),
    ("nohup", &[], 0),
    ("setsid", &[], 0),
    ("time", &["-f", "-o"], 0),
    ("nice", &["-n"], 0),
    ("ionice", &["-c", "-n"], 0),
    ("stdbuf", &["-i", "-o", "-e"], 0),
    ("strace", &["-o", "-e"], 0),
    ("timeout", &["-s", "-k", "--signal"], 1),
    ("flock", &["-w"], 1),
    ("chroot", &[], 1),
    ("taskset", &[], 1),
    ("xargs", &["-I", "-n", "-P", "-d", "-L", "-a", "-E", "-s"], 0),
    ("parallel", &["-j"], 0),
    ("npx", &["-p"], 0),
];
const TEXT_READERS: [&str; 14] = [
    "cat", "tee", "grep", "rg", "wc", "sort", "uniq", "head", "tail", "tr", "cut", "git", "gh",
    "jq",
];
const SSH_OPTIONS: [&str; 10] = ["-i", "-p", "-o", "-l", "-F", "-J", "-L", "-R", "-D", "-E"];

pattern!(ASSIGNMENT, r"^[A-Za-z_][A-Za-z0-9_]*=");
pattern!(SED_SCRIPT, r"[\s;\\^]|/[dp]$");
pattern!(COMMAND_OPTION, r"^(-[a-zA-Z]*c|--command)$");
pattern!(MESSAGE_OPTION, r"^(-[a-z]*m|--message|--grep|-[SG]|--title|--body)$");

/// Skips the options and assignments at the start of `words`.
fn after_options<'a>(mut words: &'a [String], with_value: &[&str]) -> &'a [String] {
    while let [first, rest @ ..] = words {
        if with_value.contains(&first.as_str()) {
            words = rest.get(1..).unwrap_or_default();
        } else if first.starts_with('-') || ASSIGNMENT.is_match(first) {
            words = rest;
        } else {
            break;
        }
    }
    words
}

pub fn has_flag(arguments: &[String], letters: &[char], long: &str) -> bool {
    let is_short =
        |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains(letters);
    arguments.iter().any(|word| is_short(word) || word.starts_with(long))
}

/// The command that a wrapper such as `sudo` runs.
pub fn wrapped<'a>(name: &str, arguments: &'a [String]) -> Option<&'a [String]> {
    match (name, arguments) {
        ("command", [flag, ..]) if flag.eq_ignore_ascii_case("-v") => return None,
        ("uv" | "poetry" | "bundle", [verb, rest @ ..]) if verb == "run" || verb == "exec" => {
            return Some(after_options(rest, &["--with", "--python"]));
        }
        _ => {}
    }
    let (_, with_value, operands) = WRAPPERS.iter().find(|(wrapper, ..)| *wrapper == name)?;
    after_options(arguments, with_value).get(*operands..).filter(|rest| !rest.is_empty())
}

/// Shell code that a program is given in its arguments.
pub fn script(name: &str, arguments: &[String]) -> Option<String> {
    let after = |is_option: &dyn Fn(&str) -> bool| {
        let rest = &arguments[arguments.iter().position(|word| is_option(word))? + 1..];
        rest.iter().find(|word| !word.starts_with('-')).cloned()
    };
    match name {
        _ if SHELLS.contains(&name) => after(&|word| COMMAND_OPTION.is_match(word)),
        "su" | "runuser" | "flock" | "script" => after(&|word| COMMAND_OPTION.is_match(word)),
        "env" => after(&|word| word == "-S"),
        "eval" => Some(arguments.join(" ")),
        "watch" => Some(after_options(arguments, &["-n"]).join(" ")),
        "ssh" => Some(after_options(arguments, &SSH_OPTIONS).get(1..)?.join(" ")),
        "trap" => after_options(arguments, &[]).first().cloned(),
        "alias" => Some(arguments.first()?.split_once('=')?.1.to_owned()),
        _ => None,
    }
}

/// The arguments without the options before Git's subcommand, which say nothing of what it will do.
pub fn essential<'a>(name: &str, arguments: &'a [String]) -> &'a [String] {
    match name {
        "git" => after_options(arguments, &["-C", "-c", "--git-dir", "--work-tree"]),
        _ => arguments,
    }
}

/// The indices of the arguments that are only printed, stored or searched for.
pub fn inert(name: &str, arguments: &[String]) -> Vec<usize> {
    let mut indices = 0..arguments.len();
    let follows = |index: usize, is_option: &dyn Fn(&str) -> bool| {
        index > 0 && is_option(&arguments[index - 1])
    };
    match name {
        "echo" | "printf" | "man" | "which" | "type" | "command" | "apropos" => indices.collect(),
        "grep" | "egrep" | "fgrep" | "rg" | "ag" => {
            let is_limit = |word: &str| {
                ["-A", "-B", "-C", "-m", "-t", "-g", "--glob", "--type"].contains(&word)
            };
            let given: Vec<_> =
                indices.clone().filter(|index| follows(*index, &|word| word == "-e")).collect();
            let first = indices
                .find(|index| !arguments[*index].starts_with('-') && !follows(*index, &is_limit));
            if given.is_empty() { Vec::from_iter(first) } else { given }
        }
        "git" | "gh" => {
            let is_search = arguments.first().is_some_and(|verb| verb == "grep");
            let is_message = |index: usize| {
                let has_prefix = |option| arguments[index].starts_with(option);
                follows(index, &|word| MESSAGE_OPTION.is_match(word))
                    || ["--message=", "--grep="].into_iter().any(has_prefix)
            };
            indices.filter(|index| (is_search && *index > 0) || is_message(*index)).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a program only passes on or stores what comes to its stdin.
pub fn only_reads_text(name: &str) -> bool {
    TEXT_READERS.contains(&name)
}

/// The paths that a command names, by what it does to them.
#[derive(Default)]
pub struct Effects<'a> {
    pub read: Vec<&'a str>,
    pub written: Vec<&'a str>,
    pub removed: Vec<&'a str>,
}

pub fn effects<'a>(name: &str, arguments: &'a [String]) -> Effects<'a> {
    let not_a_file =
        ["-name", "-iname", "-path", "--exclude", "--env-file", "--key", "-keyout", "-out"];
    let is_operand = |(index, word): &(usize, &String)| {
        let before = index.checked_sub(1).map_or("", |index| arguments[index].as_str());
        let is_identity = before == "-i" && ["ssh", "scp"].contains(&name);
        !(word.starts_with('-') || not_a_file.contains(&before) || is_identity)
    };
    let operands: Vec<&str> =
        arguments.iter().enumerate().filter(is_operand).map(|(_, word)| word.as_str()).collect();
    let but_first = || operands.iter().skip(1).copied().collect::<Vec<_>>();
    let (sources, target) = operands.split_at(operands.len().saturating_sub(1));
    let value_of = |options: &[&str]| {
        let pairs = arguments.windows(2).filter(|pair| options.contains(&pair[0].as_str()));
        pairs.map(|pair| pair[1].as_str()).collect()
    };
    let with_key = |key| arguments.iter().filter_map(|word| word.strip_prefix(key)).collect();
    let mut tar_modes = operands.iter().copied().chain(arguments.first().map(String::as_str));
    let extracts = tar_modes.any(|word| word.len() < 6 && word.contains('x'));
    let verb = operands.first().copied().unwrap_or_default();
    let (read, written) = match name {
        "rm" | "rimraf" => {
            let is_recursive = name == "rimraf" || has_flag(arguments, &['r', 'R'], "--recursive");
            let mut removed = operands.clone();
            removed.retain(|path| is_recursive || path.contains(['*', '$']));
            return Effects { read: Vec::new(), written: operands, removed };
        }
        "rmdir" | "unlink" | "shred" | "touch" | "mkdir" | "tee" | "truncate" | "mv" => {
            (Vec::new(), operands)
        }
        "chmod" | "chown" | "chgrp" | "chattr" => (Vec::new(), but_first()),
        "cp" | "install" | "ln" | "rsync" => (sources.to_vec(), target.to_vec()),
        "sed" | "perl" if has_flag(arguments, &['i'], "--in-place") => (
            but_first(),
            but_first().into_iter().filter(|word| !SED_SCRIPT.is_match(word)).collect(),
        ),
        "sed" | "awk" | "jq" | "yq" => (but_first(), Vec::new()),
        "dd" => (with_key("if="), with_key("of=")),
        "curl" | "wget" => {
            let uploaded = arguments.iter().filter_map(|word| Some(word.split_once('@')?.1));
            let mut read: Vec<&str> = value_of(&["-T", "--upload-file"]);
            read.extend(uploaded);
            (read, value_of(&["-o", "-O", "--output", "-P"]))
        }
        "tar" | "unzip" if name == "unzip" || extracts => (operands, value_of(&["-C", "-d"])),
        "git" if ["check-ignore", "rm", "ls-files", "status"].contains(&verb) => Default::default(),
        "ls" | "stat" | "test" | "du" | "cd" | "source" | "." | "basename" | "dirname"
        | "ssh-add" => Default::default(),
        _ => (operands, Vec::new()),
    };
    Effects { read, written, removed: Vec::new() }
}

/// What a `find` gives, as paths with wildcards.
pub fn found(arguments: &[String]) -> Vec<String> {
    let words = arguments.iter().map(String::as_str);
    let starts: Vec<_> = words.take_while(|word| !word.starts_with(['-', '(', '!'])).collect();
    let is_negated = arguments.iter().any(|word| word == "!" || word == "-not");
    let is_name = |pair: &&[String]| pair[0] == "-name" || pair[0] == "-iname";
    let names = arguments.windows(2).filter(|pair| !is_negated && is_name(pair));
    // `**` shows that there may be many.
    let mut names: Vec<_> = names.take(8).map(|pair| format!("**/{}", pair[1])).collect();
    names.extend(names.is_empty().then(|| "*".to_owned()));
    let starts = if starts.is_empty() { vec!["."] } else { starts };
    let starts = starts.iter().take(8);
    starts.flat_map(|start| names.iter().map(move |name| format!("{start}/{name}"))).collect()
}

/// The commands that a `find` runs on what it finds, for which `{}` stands.
pub fn actions_of_find(arguments: &[String]) -> Vec<Vec<String>> {
    let executed =
        arguments.split(|word| ["-exec", "-execdir", "-ok"].contains(&word.as_str())).skip(1);
    let executed = executed.map(|words| {
        words.iter().take_while(|word| *word != ";" && *word != "+").cloned().collect()
    });
    let deletes = arguments.iter().any(|word| word == "-delete");
    executed.chain(deletes.then(|| vec!["rm".to_owned(), "{}".to_owned()])).collect()
}
