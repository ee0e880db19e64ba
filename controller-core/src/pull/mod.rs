//! Pulling a version's images ahead of its deploy: which images, on which nodes, with what Pod. Pure.
//!
//! Kubernetes has no API for a pull. So each is a Pod whose command cannot exist: the kubelet pulls the image, the
//! runtime fails to start the container, and the Pod's status tells the two apart.

pub mod images;
pub mod nodes;
pub mod pod;
#[cfg(test)]
mod tests;
