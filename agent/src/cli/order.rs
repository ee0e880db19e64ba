//! The order of words on the command line.

use std::ffi::OsString;

use clap::Subcommand;

use super::flags::Command;

/// Moves a command in front of the flags that kubectl's users put before it. Clap would give those to the agent.
pub fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    const LEADING: [&str; 9] = [
        "--kubeconfig",
        "--context",
        "--agent-namespace",
        "--namespace",
        "--output",
        "--helm",
        "--kustomize",
        "-n",
        "-o",
    ];
    let mut at = 1;
    while let Some(word) = arguments.get(at).and_then(|word| word.to_str()) {
        if Command::has_subcommand(word) {
            arguments[1..=at].rotate_right(1);
            break;
        }
        let has_value =
            |flag: &&str| word.strip_prefix(*flag).is_some_and(|rest| flag.len() == 2 || rest.starts_with('='));
        at += match word {
            _ if LEADING.contains(&word) => 2,
            _ if LEADING.iter().any(has_value) => 1,
            _ => break,
        };
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reordered(line: &str) -> String {
        command_first(line.split(' ').map(OsString::from).collect()).join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn flags_may_come_before_the_command() {
        assert_eq!(
            reordered("m --kubeconfig k --context=c -ojson status shop"),
            "m status --kubeconfig k --context=c -ojson shop"
        );
        assert_eq!(reordered("m -n status trace cm/a"), "m trace -n status cm/a");
    }

    #[test]
    fn the_agents_own_command_line_is_left_alone() {
        for line in ["m", "m --namespace status", "m --kubeconfig", "m --kubeconfig k --agent-scope diff"] {
            assert_eq!(reordered(line), line);
        }
    }

    #[test]
    fn the_flags_are_consistent() {
        Command::augment_subcommands(clap::Command::new("m")).debug_assert();
    }
}
