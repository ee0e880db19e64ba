//! The cluster tests, in one binary so that they can share one world. `e2e/README.md` says how to add one.

#![cfg(test)]

mod admission;
mod bundles;
mod changes;
mod cli;
mod core;
mod data;
mod detectors;
mod drift;
mod faults;
mod image;
mod install;
mod journal;
mod lab;
mod notifications;
mod preparing;
mod pressure;
mod removal;
mod retries;
mod rollouts;
mod secrecy;
mod signals;
mod sources;
mod store;
