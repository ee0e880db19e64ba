//! The planner's specification. Each row is a situation on a cluster, a change, and the steps that follow.

mod deploys;
mod removals;
mod rollbacks;
mod rules;
mod site;
