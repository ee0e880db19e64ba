//! One commit of a git repository, in memory, over git's smart HTTP protocol.
//!
//! The `gix` crate and the `git` program both clone to disk, with no limit on what a pack grows to.

mod checkout;
mod pack;
mod protocol;

pub use self::checkout::unpack;
pub use self::pack::PackError;
pub use self::protocol::fetch;

/// The SHA-1 that names an object.
type ObjectId = [u8; 20];

fn parse_id(hex: &[u8]) -> Option<ObjectId> {
    hex::decode(hex).ok()?.try_into().ok()
}
