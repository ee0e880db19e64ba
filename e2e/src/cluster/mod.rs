//! Real control planes, and the client with which the rig speaks to them.

mod api;
mod audit;
mod control_plane;
pub mod kind;
mod node;
mod pki;
mod proxy;
mod watch;
mod world;

pub use api::{Api, ApiError, EDITOR};
pub use audit::{Audit, Request};
pub use control_plane::ControlPlane;
pub use kind::Kind;
pub use node::{FAILS, Gate, NEVER_READY, Node, UNPULLABLE, stand_in_status, takes_seconds};
pub use pki::Pki;
pub use proxy::{Proxy, Trap};
pub use watch::{Change, Watch};
pub use world::World;
