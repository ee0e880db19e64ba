//! A revision's checks: expressions that must give no series while it is verified. Pure.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::prometheus::QueryResult;
use crate::api::marks;
use crate::api::object::Object;
use crate::bundle::redact::shorten;
use crate::health::evidence::Evidence;
use crate::lifecycle::time::Moment;

const INTERVAL: Duration = Duration::from_secs(15);
/// Series in so many answers running fail the revision.
const STRIKES: u32 = 3;
const MAX_CHECKS: usize = 20;

#[derive(Default)]
pub struct Checks {
    all: Vec<Check>,
    pub due: Moment,
}

struct Check {
    expression: String,
    /// An error if the server has not answered.
    last: Result<QueryResult, String>,
    strikes: u32,
}

impl Checks {
    pub fn of(objects: &[Value]) -> Self {
        let expressions: BTreeSet<&str> = objects.iter().map(|each| each.annotation(marks::CHECK).trim()).collect();
        let check = |expression: &str| Check { expression: expression.into(), last: Err(String::new()), strikes: 0 };
        Self { all: expressions.into_iter().filter(|each| !each.is_empty()).map(check).collect(), due: Moment::ZERO }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn expressions(&self) -> impl Iterator<Item = &str> {
        self.all.iter().take(MAX_CHECKS).map(|check| &*check.expression)
    }

    /// One for each of [`Self::expressions`]. Silence neither adds a strike nor ends a run of them.
    pub fn take_answers(&mut self, answers: Vec<Result<QueryResult, String>>, now: Moment) {
        for (check, answer) in self.all.iter_mut().zip(answers) {
            match answer {
                Ok(QueryResult::Series(_)) => check.strikes += 1,
                Ok(_) => check.strikes = 0,
                Err(_) => {}
            }
            check.last = answer;
        }
        self.due = now + INTERVAL;
    }

    /// The revision is not healthy, so what Prometheus says meanwhile is about that.
    pub fn pause(&mut self) {
        self.all.iter_mut().for_each(|check| check.strikes = 0);
        self.due = Moment::ZERO;
    }

    /// What keeps the revision from passing. It is not masked.
    pub fn objection(&self) -> Option<(Evidence, String)> {
        if self.all.len() > MAX_CHECKS {
            return Some((Evidence::Conclusive, format!("it has over {MAX_CHECKS} checks, which is the limit")));
        }
        let of_check = |Check { expression, last, strikes }: &Check| {
            let (evidence, what) = match last {
                Ok(QueryResult::Empty) => return None,
                Ok(QueryResult::Series(value)) if *strikes >= STRIKES => {
                    (Evidence::Conclusive, format!("gives {value}"))
                }
                Ok(QueryResult::Series(value)) => (Evidence::Nothing, format!("gives {value}")),
                Ok(QueryResult::Rejected(why)) => (Evidence::Conclusive, format!("is rejected by Prometheus: {why}")),
                Err(why) => (Evidence::Nothing, format!("has no answer from Prometheus: {why}")),
            };
            Some((evidence, format!("the check `{}` {what}", shorten(expression, 500))))
        };
        self.all.iter().filter_map(of_check).max()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_check_fails_by_three_answers_running_and_never_by_silence() {
        let after = |answers: &str| {
            let mut checks = Checks::of(&[json!({"metadata": {"annotations": {marks::CHECK: "up == 0"}}}), json!({})]);
            for answer in answers.chars() {
                let answer = match answer {
                    '.' => Ok(QueryResult::Empty),
                    'x' => Ok(QueryResult::Series("7".into())),
                    '!' => Ok(QueryResult::Rejected("bad".into())),
                    _ => Err("down".into()),
                };
                checks.take_answers(vec![answer], Moment::ZERO);
            }
            checks.objection().map(|(evidence, _)| evidence)
        };
        assert_eq!(["xx.", "."].map(after), [None; 2]);
        assert_eq!(["", "????", "xx", "xx.xx", "xx?"].map(after), [Some(Evidence::Nothing); 5]);
        assert_eq!(["xxx", "x?xx", "!"].map(after), [Some(Evidence::Conclusive); 3]);
    }
}
