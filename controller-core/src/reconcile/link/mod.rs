//! The link to the manager: which credential is in use, whether it answers, and what it sends.

mod intake;
pub(super) mod state;
mod supervisor;

pub use self::intake::{desired, desired_in};
pub use self::state::Contact;
pub use self::supervisor::supervise;
use super::agent::Agent;
use crate::lifecycle::event::Event;

impl Agent {
    /// Returns what it was before.
    fn set_contact(&self, contact: Contact) -> Contact {
        let before = self.link.set(contact);
        if contact != Contact::Connected {
            self.tell_disconnected();
        }
        before
    }

    /// With no contact on record, the time offline counts from this process's start.
    pub fn tell_disconnected(&self) {
        self.tell(Event::Disconnected { since: self.link.last_contact().unwrap_or(self.link.started) });
    }
}
