//! A change that cannot be made changes nothing, a deploy that waits can be replaced, and a passing fault heals.

mod each_request;
mod healing;
mod hooks;
mod refusals;

use e2e::Bundle;

/// The version that runs has the value `one` in its ConfigMap `settings`, and is still corrected.
#[track_caller]
fn assert_is_corrected(bundle: &Bundle) {
    assert_eq!(bundle.value("settings"), "one");
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
}
