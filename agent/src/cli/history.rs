//! `history`

use controller_core::api::caller::Caller;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::outcome::{Answer, Outcome};
use super::session::Session;
use super::terminal;
use super::text::plain;
use super::words::{short_commit, state};

impl Session {
    pub async fn history(&self, bundle: Option<&str>, since: Option<Timestamp>) -> Outcome {
        let report = self.inspector.history(bundle, since).await?;
        let rows = report.operations.iter().map(|each| {
            let operation = &each.operation;
            let revision = if operation.revision == 0 { String::new() } else { operation.revision.to_string() };
            let repeats = if each.count > 1 {
                format!(" ({} times since {})", each.count, each.first_time)
            } else {
                String::new()
            };
            [
                plain(&operation.time),
                plain(if bundle.is_some() { "" } else { &each.bundle }),
                plain(&operation.action),
                state(&each.outcome),
                plain(revision),
                plain(short_commit(&operation.commit)),
                plain(each.caller.as_ref().map(Caller::describe).unwrap_or_default()),
                plain(format!("{}{repeats}", operation.message)),
            ]
        });
        self.terminal.show(&report, |text| {
            if report.operations.is_empty() {
                let when = if since.is_some() { "since then" } else { "yet" };
                terminal::note(&format!("Nothing has been done to {} {when}.", bundle.unwrap_or("any bundle")));
            } else {
                text.table(["TIME", "BUNDLE", "ACTION", "RESULT", "REVISION", "COMMIT", "BY", "MESSAGE"], rows);
            }
        })?;
        terminal::warn(&report.warnings);
        Ok(Answer::Yes)
    }
}

pub fn parse_since(text: &str) -> Result<Timestamp, String> {
    since(text.trim(), Timestamp::now()).ok_or_else(|| {
        "write a length of time such as 12h or 7d, a date such as 2026-03-02, or an RFC 3339 time".into()
    })
}

/// In UTC, as the journal is printed.
fn since(text: &str, now: Timestamp) -> Option<Timestamp> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || Some(now.to_zoned(TimeZone::UTC).checked_sub(text.parse::<Span>().ok()?.abs()).ok()?.timestamp());
    text.parse().ok().or_else(in_utc).or_else(ago)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_takes_a_length_a_date_or_a_time() {
        let now = "2026-03-09T00:00:00Z".parse().unwrap();
        for text in
            ["7d", "1w", "168h", "167h60m", "7 days ago", "2026-03-02", "2026-03-02 00:00", "2026-03-02T01:00:00+01:00"]
        {
            assert_eq!(since(text, now).unwrap().to_string(), "2026-03-02T00:00:00Z", "{text}");
        }
        for text in ["", "7", "02/03/2026", "19000y"] {
            assert_eq!(since(text, now), None, "{text}");
        }
    }
}
