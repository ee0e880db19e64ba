//! The order of words on the command line.

use std::ffi::OsString;

use clap::Subcommand;

use super::flags::Command;

const LEADING: [&str; 9] =
    ["--kubeconfig", "--context", "--agent-namespace", "--namespace", "--output", "--helm", "--kustomize", "-n", "-o"];

/// Moves a command, and the hub's verb, in front of the flags that kubectl's users put before them.
///
/// Clap would give the command's to the agent, and silently drop one before the verb that is repeated after it.
pub fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let Some(words) = arguments.get_mut(1..) else { return arguments };
    bring_forward(words, &LEADING.map(String::from), Command::has_subcommand);
    if let Some((command, words)) = words.split_first_mut().filter(|(command, _)| *command == "hub")
        && let Some(hub) = Command::augment_subcommands(clap::Command::new("")).find_subcommand(command)
    {
        let spellings = |flag: &clap::Arg| {
            [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("-{short}"))]
        };
        let leading: Vec<String> = hub.get_arguments().flat_map(spellings).flatten().collect();
        bring_forward(words, &leading, |word| hub.find_subcommand(word).is_some());
    }
    arguments
}

/// Each of the `leading` flags takes a value.
fn bring_forward(words: &mut [OsString], leading: &[String], is_command: impl Fn(&str) -> bool) {
    let mut at = 0;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()) {
        if is_command(word) {
            return words[..=at].rotate_right(1);
        }
        let has_value =
            |flag: &String| word.strip_prefix(flag).is_some_and(|rest| flag.len() == 2 || rest.starts_with('='));
        at += match word {
            _ if leading.iter().any(|flag| flag == word) => 2,
            _ if leading.iter().any(has_value) => 1,
            _ => return,
        };
    }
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
    fn flags_before_and_after_the_hubs_verb_are_read_as_one_list() {
        assert_eq!(
            reordered("m -n hold hub --cluster sync -la=b hold shop --cluster b"),
            "m hub hold -n hold --cluster sync -la=b shop --cluster b"
        );
        assert_eq!(reordered("m hub --help status"), "m hub --help status");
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
