use clap::{Command, CommandFactory, Parser};

use super::main::Cli;

/// As a shell splits a line that has only single quotes, a redirection and a comment.
fn words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (part, is_quoted) in line.split('\'').zip([false, true].into_iter().cycle()) {
        words.extend(if is_quoted { vec![part] } else { part.split_whitespace().collect() });
    }
    words.into_iter().take_while(|word| !matches!(*word, ">" | "#")).collect()
}

fn check(command: &Command, path: &[&str]) {
    let path = [path, &[command.get_name()]].concat();
    let help = command.get_after_help().unwrap_or_else(|| panic!("{path:?} has no examples")).to_string();
    let examples: Vec<Vec<&str>> = help.lines().skip(1).map(words).collect();
    assert!(help.starts_with("Examples:\n") && (1..=3).contains(&examples.len()), "{path:?}: {help}");
    for example in examples {
        assert!(example.starts_with(&path), "{example:?} is no example of {path:?}");
        assert_eq!(Cli::try_parse_from(&example).err().map(|error| error.to_string()), None, "{example:?}");
    }
    command.get_subcommands().for_each(|inner| check(inner, &path));
}

#[test]
fn every_help_ends_with_examples_that_parse() {
    check(&Cli::command(), &[]);
}
