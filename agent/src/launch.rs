//! Whether the agent would start with a container's variables and arguments, asked of the parser that it starts with.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, Args, Command, FromArgMatches};
use controller_core::Settings;
use controller_core::bundle::successor::{Launch, LaunchFault, Variable, VariableSource};
use controller_core::helm::programs;

use crate::flags::AgentFlags;

/// Why the agent would stop.
struct Problem {
    /// The flags or variables that have a part in it.
    settings: Vec<String>,
    cause: String,
}

/// For the agent, which has the files that a successor of the same image has.
pub fn check(launch: &Launch) -> Result<(), LaunchFault> {
    judge(launch, &|settings| has_files(settings, launch))
}

/// For a command, which may run on any machine.
pub fn check_from_afar(launch: &Launch) -> Result<(), LaunchFault> {
    judge(launch, &|_| Ok(()))
}

/// The parser stops at the first problem. So the settings of one that proves nothing are left out, and it is asked again.
fn judge(launch: &Launch, check_more: &dyn Fn(&Settings) -> Result<(), Problem>) -> Result<(), LaunchFault> {
    let command = AgentFlags::augment_args(Command::new("mooring"));
    let variable = |arg: &Arg| launch.variables.get(name_of(arg));
    let is_unknown = |arg: &&Arg| variable(arg).is_some_and(|each| each.value.is_none());
    let mut left_out: BTreeSet<&str> = command.get_arguments().filter(is_unknown).map(name_of).collect();
    let mut arguments = launch.arguments.as_slice();
    loop {
        let is_given = |arg: &Arg| arguments.iter().any(|word| word.split('=').next() == Some(&flag_of(arg)));
        let from_variables = command.get_arguments().filter(|arg| !left_out.contains(name_of(arg)) && !is_given(arg));
        let words = from_variables.filter_map(|arg| {
            let value = variable(arg)?.value.as_ref().filter(|value| !value.is_empty())?;
            Some(format!("{}={value}", flag_of(arg)))
        });
        let Err(problem) = parse(&command, words.chain(arguments.iter().cloned())).and_then(|all| check_more(&all))
        else {
            return Ok(());
        };
        let is_part = |arg: &&Arg| problem.settings.iter().any(|name| *name == flag_of(arg) || name == name_of(arg));
        let parts: Vec<&Arg> = command.get_arguments().filter(is_part).collect();
        let sources: Vec<_> =
            parts.iter().filter_map(|arg| variable(arg)).map(|Variable { source, .. }| *source).collect();
        let is_inherited = !sources.is_empty()
            && sources.iter().all(|source| *source == VariableSource::Cluster)
            && !parts.iter().any(|arg| is_given(arg));
        let may_be_newer = !launch.is_same_image && (parts.is_empty() || !parts.iter().all(|arg| has_fixed_form(arg)));
        if !is_inherited && !may_be_newer && !parts.iter().any(|arg| left_out.contains(name_of(arg))) {
            let names: Vec<_> =
                parts.iter().map(|arg| if is_given(arg) { flag_of(arg) } else { name_of(arg).into() }).collect();
            return Err(fault(&names, &sources, &problem.cause));
        }
        let before = left_out.len();
        left_out.extend(parts.into_iter().map(name_of));
        if left_out.len() == before && std::mem::take(&mut arguments).is_empty() {
            return Ok(());
        }
    }
}

fn fault(names: &[String], sources: &[VariableSource], cause: &str) -> LaunchFault {
    let is_in_bundle = sources.iter().all(|source| *source == VariableSource::Bundle);
    let cause = if is_in_bundle { cause } else { "not valid; a value from outside the bundle is not shown" };
    let names = if names.is_empty() { "its arguments".into() } else { names.join(", ") };
    LaunchFault { message: format!("{names}: {cause}"), is_in_bundle }
}

fn name_of(arg: &Arg) -> &str {
    arg.get_env().and_then(|name| name.to_str()).unwrap_or_default()
}

fn flag_of(arg: &Arg) -> String {
    format!("--{}", arg.get_long().unwrap_or_default())
}

/// Every version reads a duration and a count alike.
fn has_fixed_form(arg: &Arg) -> bool {
    arg.get_value_names().is_some_and(|names| names.iter().any(|name| name == "DURATION" || name == "N"))
}

/// This process's own variables have no part in it.
fn parse(command: &Command, words: impl Iterator<Item = String>) -> Result<Settings, Problem> {
    let matches = command.clone().mut_args(|arg| arg.env(None)).no_binary_name(true).try_get_matches_from(words);
    let flags = matches.and_then(|matches| AgentFlags::from_arg_matches(&matches)).map_err(|error| explain(&error))?;
    flags.settings().map_err(|error| {
        let settings: Vec<String> = error.settings().into_iter().map(String::from).collect();
        Problem { settings, cause: error.cause() }
    })
}

/// Not clap's own text, which quotes a stray word that may be a secret.
fn explain(error: &clap::Error) -> Problem {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = context(ContextKind::InvalidArg);
    let flag = argument.split([' ', '=', '[']).next().filter(|flag| flag.starts_with("--")).unwrap_or_default();
    let choices = context(ContextKind::ValidValue);
    let cause = match (error.kind(), error.source()) {
        (_, Some(cause)) => cause.to_string(),
        (ErrorKind::InvalidValue, _) if !choices.is_empty() => format!("it must be one of {choices}"),
        (ErrorKind::UnknownArgument, _) if !flag.is_empty() => format!("there is no flag {flag}"),
        (kind, _) => kind.as_str().unwrap_or("the agent would only print a text").into(),
    };
    Problem { settings: vec![flag.into()], cause }
}

fn has_files(settings: &Settings, launch: &Launch) -> Result<(), Problem> {
    let is_mounted = |path: &Path| launch.mounts.iter().any(|mount| path.starts_with(mount));
    let has_program = |path: &Path| is_mounted(path) || programs::exists(path);
    let has_all = |paths: &Path| {
        std::env::split_paths(paths).all(|path| path.as_os_str().is_empty() || is_mounted(&path) || path.is_file())
    };
    let found = [
        ("--helm", settings.helm.as_deref().is_none_or(has_program)),
        ("--kustomize", settings.kustomize.as_deref().is_none_or(has_program)),
        ("--kubeconfig", settings.kubeconfig.as_deref().is_none_or(has_all)),
        ("--upstream-kubeconfig", settings.upstream_kubeconfig.as_deref().is_none_or(has_all)),
    ];
    let missing = found.into_iter().find(|(_, is_there)| !is_there);
    missing.map_or(Ok(()), |(flag, _)| {
        Err(Problem { settings: vec![flag.into()], cause: "the file is neither in the image nor in a volume".into() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is an argument, or `NAME=VALUE`. A `?` is a value that is unknown, and `@` marks one from a Secret.
    fn refusal(words: &str, is_same_image: bool) -> Option<String> {
        let mut launch = Launch { is_same_image, mounts: vec!["/volume".into()], ..Launch::default() };
        for word in ["NAMESPACE=home"].into_iter().chain(words.split(' ')) {
            let Some((name, value)) = word.split_once('=').filter(|_| !word.starts_with('-')) else {
                launch.arguments.push(word.into());
                continue;
            };
            let source = if value.starts_with('@') { VariableSource::Reference } else { VariableSource::Bundle };
            launch.variables.insert(name.into(), Variable { value: (value != "?").then(|| value.into()), source });
        }
        check(&launch).err().map(|fault| fault.message)
    }

    #[test]
    fn whatever_stops_the_agent_is_refused_by_name_and_no_secret_is_quoted() {
        for (words, name) in [
            ("MOORING_SOAK=10min", "MOORING_SOAK: \"10min\" is not a duration"),
            ("MOORING_SOAK=@hunter2", "MOORING_SOAK"),
            ("MOORING_STRICT=maybe", "MOORING_STRICT"),
            ("MOORING_LOG_FORMAT=xml", "MOORING_LOG_FORMAT: it must be one of text, json"),
            ("MOORING_ORPHANS=delete", "MOORING_ORPHAN_NAMESPACES"),
            ("MOORING_IGNORE_RULES=[{}]", "MOORING_IGNORE_RULES"),
            ("MOORING_NOTIFY_URL=hunter2", "MOORING_NOTIFY_URL"),
            ("MOORING_NOTIFY_HMAC_KEY=hunter2", "MOORING_NOTIFY_HMAC_KEY"),
            ("MOORING_NOTIFY_URL=? MOORING_NOTIFY_HMAC_KEY=k MOORING_SOAK=1", "MOORING_SOAK"),
            ("MOORING_HELM=/absent/helm", "MOORING_HELM"),
            ("KUBECONFIG=/absent", "KUBECONFIG"),
            ("NAMESPACE=", "NAMESPACE"),
            ("NAMESPACE=No_Name", "NAMESPACE"),
            ("DRIFT_RECONCILER_WORKERS=0", "DRIFT_RECONCILER_WORKERS"),
            ("CATTLE_ELECTION_RETRY_PERIOD=1m", "CATTLE_ELECTION_RETRY_PERIOD"),
            ("CATTLE_WRANGLER_CHECK_GVK_ERROR_MAPPING={", "CATTLE_WRANGLER_CHECK_GVK_ERROR_MAPPING"),
            ("FLEET_AGENT_PROBE_BIND_ADDRESS=:8080", "FLEET_AGENT_PROBE_BIND_ADDRESS"),
            ("--retention soon", "--retention"),
            ("--notify-ulr=hunter2", "--notify-ulr"),
            ("hunter2", "arguments"),
        ] {
            let message = refusal(words, true).unwrap_or_default();
            assert!(message.contains(name) && !message.contains("hunter2"), "{words}: {message}");
        }
    }

    #[test]
    fn what_the_agent_starts_with_is_not_refused() {
        for words in [
            "MOORING_OF_THE_FUTURE=x CHECKIN_INTERVAL= --debug --debug-level 1",
            "MOORING_SOAK=10min --soak=10m",
            "MOORING_ORPHANS=delete MOORING_ORPHAN_NAMESPACES=a,b MOORING_STRICT=on",
            "MOORING_NOTIFY_URL=? MOORING_NOTIFY_HMAC_KEY=-key",
            "MOORING_UPSTREAM_KUBECONFIG=/volume/kubeconfig MOORING_CLUSTER_NAMESPACE=site",
        ] {
            assert_eq!(refusal(words, true), None, "{words}");
        }
    }

    #[test]
    fn another_version_may_know_more_but_reads_durations_and_counts_alike() {
        let newer =
            "MOORING_LOG_FORMAT=xml MOORING_ON_FAILURE=retry MOORING_IGNORE_RULES=[{new:1}] MOORING_HELM=/new --new";
        assert_eq!(refusal(newer, false), None);
        assert!(refusal(&format!("{newer} MOORING_SOAK=10min"), false).unwrap().contains("MOORING_SOAK"));
    }
}
