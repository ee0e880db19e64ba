//! Runs an agent between real control planes on loopback, and acts on it only as the manager and a cluster's users do.
//!
//! A [`World`] is two clusters. A [`Site`] is one agent in a world, with its own namespaces and its own [`Link`] to
//! the manager. A [`Bundle`] is one BundleDeployment of a site.
//!
//! ```no_run
//! use e2e::{Site, kind::CONFIG_MAP, objects::config_map};
//!
//! let mut bundle = Site::shared().bundle("greeting");
//! bundle.manifests([config_map("settings", "hello")]).correct_drift().deploy();
//! bundle.edit_value("settings", "changed");
//! bundle.wait_value("settings", "hello");
//! assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
//! ```

#![expect(
    clippy::expect_used,
    clippy::panic,
    clippy::missing_panics_doc,
    reason = "a rig that fails must fail its test, and unwinding is what prints the state and stops the children"
)]

pub mod browser;
pub mod chaos;
pub mod cluster;
pub mod host;
pub mod image;
pub mod machine;
pub mod objects;
pub mod site;
pub mod tools;
pub mod troubles;
pub mod wait;

pub use cluster::{Api, ApiError, ControlPlane, Gate, Kind, Request, World, kind};
pub use host::{Output, Port, Process, Scratch, run, workspace};
pub use site::{Agent, Bundle, Link, Metrics, Record, Site, SiteBuilder, condition, mooring};
pub use tools::Tool;
pub use wait::{eventually, eventually_within};
