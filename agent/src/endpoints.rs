//! `/healthz`, `/readyz` and `/metrics`.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use controller_core::Probe;
use tokio::net::TcpListener;

use crate::flags::{Listen, OutputFlags};

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {source}; set {variable} to another address, or to 0 for none")]
pub struct ListenError {
    address: String,
    variable: &'static str,
    source: io::Error,
}

pub async fn start(flags: &OutputFlags, probe: &Arc<Probe>) -> Result<(), ListenError> {
    let answer = |is_fine: bool, problem: &'static str| {
        if is_fine { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, problem) }
    };
    let probes = Router::new()
        .route(
            "/healthz",
            get(async move |probe: State<Arc<Probe>>| answer(probe.stuck_for().is_none(), "a reconciler is stuck\n")),
        )
        .route("/readyz", get(async move |probe: State<Arc<Probe>>| answer(probe.is_ready(), "starting\n")));
    let text = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    let metrics = Router::new().route("/metrics", get(async move |probe: State<Arc<Probe>>| (text, probe.metrics())));
    listen(&flags.probe_bind_address, "FLEET_AGENT_PROBE_BIND_ADDRESS", probes.with_state(probe.clone())).await?;
    listen(&flags.metrics_bind_address, "FLEET_AGENT_METRICS_BIND_ADDRESS", metrics.with_state(probe.clone())).await
}

async fn listen(Listen(addresses): &Listen, variable: &'static str, routes: Router) -> Result<(), ListenError> {
    let Some(address) = addresses.last() else { return Ok(()) };
    let listener = TcpListener::bind(addresses.as_slice()).await.map_err(|source| ListenError {
        address: address.to_string(),
        variable,
        source,
    })?;
    tokio::spawn(async move { axum::serve(listener, routes).await });
    Ok(())
}
