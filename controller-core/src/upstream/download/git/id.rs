//! The name of a git object.

/// The SHA-1 that names an object.
pub(super) type ObjectId = [u8; 20];

pub(super) fn parse_id(hex: &[u8]) -> Option<ObjectId> {
    hex::decode(hex).ok()?.try_into().ok()
}
