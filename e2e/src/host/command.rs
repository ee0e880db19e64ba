//! Running a program to its end.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::Process;
use crate::wait::eventually;

#[derive(Debug)]
pub struct Output {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts that it exited with 0, and gives its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == Some(0), "{} ends with {:?}:\n{}{}", self.command, self.code, self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that it exited with an error and no crash, and gives its standard error.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.code.is_some_and(|code| code != 0) && !self.stderr.contains("panicked"), "{self:#?}");
        self.stderr
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.success();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("not JSON ({error}):\n{text}"))
    }
}

/// Runs it with no input. One that hangs fails the test.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    run_with_input(command, "")
}

#[track_caller]
pub fn run_with_input(command: &mut Command, input: &str) -> Output {
    let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().expect("a temporary file opens"));
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).expect("the input is written");
    let share = |file: &File| file.try_clone().expect("the file is shared");
    command.stdin(stdin).stdout(share(&stdout)).stderr(share(&stderr));

    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let mut process = Process::spawn_wired(command, Path::new(""));
    let status = eventually(&format!("`{line}` ends"), || process.exit_status());
    Output { command: line, code: status.code(), stdout: text(stdout), stderr: text(stderr) }
}

fn text(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("the output is read");
    String::from_utf8_lossy(&bytes).into_owned()
}
