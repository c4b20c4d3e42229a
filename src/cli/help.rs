//! The list of commands in `--help`, grouped by what people do.

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Get started", &["demo", "init", "key", "setup", "check"]),
    ("Improve your agent", &["improve", "mine", "audit", "eval", "apply"]),
    ("Follow the work", &["status", "view"]),
    (
        "Run the paper's method",
        &["run", "judge", "report", "distill", "export", "split", "rollout"],
    ),
    ("Put a harness to work", &["agent", "work"]),
    ("Other tools", &["prices", "trust", "read", "bridge", "completions"]),
];

pub fn grouped(cli: Command) -> Command {
    let group = |(title, names): (&str, &[&str])| {
        let own = names.iter().enumerate().filter_map(|(place, name)| {
            Some(cli.find_subcommand(name)?.clone().display_order(place))
        });
        let mut list = Command::new("harness2")
            .subcommands(own)
            .disable_help_subcommand(true)
            .help_template("{tab}{subcommands}");
        format!("{title}:\n  {}\n\n", list.render_help().to_string().trim())
    };
    let groups = GROUPS.map(group).concat();
    cli.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}Options:\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_is_listed_once() {
        let help = grouped(Cli::command()).render_help().to_string();
        for command in Cli::command().get_subcommands() {
            assert_eq!(help.matches(&format!("\n  {} ", command.get_name())).count(), 1, "{help}");
        }
    }
}
