//! The tests on a real node, with the agent as users get it: in its image, installed by its chart.

#![cfg(test)]

mod agent;
mod bad;
mod good;
mod night;
mod rig;
mod stand_in;
mod workloads;
