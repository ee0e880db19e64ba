//! A stream of changes, each with the time of its arrival.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::wait::stop_if_interrupted;

pub struct Change {
    pub seen: Instant,
    pub deleted: bool,
    pub object: Value,
}

impl Change {
    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].as_str().unwrap_or_default()
    }
}

pub struct Watch(Receiver<Change>);

impl Watch {
    /// The server ends a watch that falls behind in a burst, so `resume` opens it again from a resource version.
    pub(super) fn follow<R: Read + Send + 'static>(
        first: R,
        resume: impl Fn(u64) -> Option<R> + Send + 'static,
    ) -> Self {
        let (changes, receiver) = mpsc::channel();
        thread::spawn(move || {
            let (mut next, mut version) = (Some(first), 0);
            while let Some(stream) = next {
                for line in BufReader::new(stream).lines().map_while(Result::ok) {
                    let seen = Instant::now();
                    let Ok(mut event) = serde_json::from_str::<Value>(&line) else { break };
                    let change = Change { seen, deleted: event["type"] == "DELETED", object: event["object"].take() };
                    let own = change.object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
                    version = version.max(own.unwrap_or_default());
                    if event["type"] == "ERROR" || changes.send(change).is_err() {
                        return;
                    }
                }
                next = resume(version);
            }
        });
        Self(receiver)
    }

    pub fn next(&self, limit: Duration) -> Result<Change, RecvTimeoutError> {
        self.0.recv_timeout(limit)
    }

    /// Consumes changes up to the first that `wanted` accepts.
    #[track_caller]
    pub fn until(&self, limit: Duration, what: &str, wanted: impl FnMut(&Change) -> bool) -> Change {
        self.until_while(limit, what, || {}, wanted)
    }

    /// The same, with a check that runs whenever the watch is silent, and panics if waiting has become pointless.
    #[track_caller]
    pub fn until_while(
        &self,
        limit: Duration,
        what: &str,
        check: impl Fn(),
        mut wanted: impl FnMut(&Change) -> bool,
    ) -> Change {
        let start = Instant::now();
        while start.elapsed() < limit {
            stop_if_interrupted();
            match self.next(Duration::from_millis(250)) {
                Ok(change) if wanted(&change) => return change,
                Err(RecvTimeoutError::Disconnected) => panic!("the watch ended before {what}"),
                Err(RecvTimeoutError::Timeout) => check(),
                Ok(_) => {}
            }
        }
        panic!("waited {limit:?} in vain until {what}")
    }
}
