//! One commit of a git repository, in memory, over git's smart HTTP protocol.
//!
//! The `gix` crate and the `git` program both clone to disk, with no limit on what a pack grows to.

mod checkout;
mod id;
mod pack;
mod protocol;

pub use self::checkout::unpack;
pub use self::pack::PackError;
pub use self::protocol::fetch;
