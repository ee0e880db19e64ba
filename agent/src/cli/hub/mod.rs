//! The commands for the whole fleet.

mod flags;
mod orders;
mod status;

use std::net::SocketAddr;

use tokio::net::TcpListener;

use self::flags::HubCommand;
pub use self::flags::HubFlags;
use super::outcome::{Answer, CliError, Outcome};
use super::terminal::{self, Output, Progress, Terminal};
use crate::inspect::{Goal, Hub, HubQuery};
use crate::page;

pub async fn run(flags: HubFlags) -> Outcome {
    let (hub, terminal) = (Hub::connect(&flags.access()).await?, Terminal::new(&Output { format: flags.format }));
    match &flags.command {
        HubCommand::Status { bundle, watch } => {
            status::status(&hub, &flags.query(bundle.as_deref()), *watch, &terminal).await
        }
        HubCommand::Clusters => status::clusters(&hub, &flags.query(None), &terminal).await,
        HubCommand::Wait { bundle, commit, min_ready, ignore_silent, timeout } => {
            let (commit, min_ready) = (commit.clone().unwrap_or_default(), min_ready.unwrap_or_default());
            let goal = Goal { commit, min_ready, ignore_silent: *ignore_silent };
            status::wait(&hub, &flags.query(Some(bundle)), &goal, *timeout, &terminal).await
        }
        HubCommand::Serve { listen, allow_host } => serve(&hub, flags.query(None), *listen, allow_host.clone()).await,
        HubCommand::Order(command) => {
            let (order, request) = command.request();
            orders::give(&hub, &flags.query(Some(&order.bundle)), order.all, &request, &terminal).await
        }
    }
}

async fn serve(hub: &Hub, query: HubQuery, address: SocketAddr, hosts: Vec<String>) -> Outcome {
    let failed = |cause| CliError::Listen { address, cause };
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let progress = Progress::bar();
    let mirror = hub.mirror(&query).await?;
    drop(progress);
    if !address.ip().is_loopback() {
        terminal::warn([&format!("the page has no login, and {address} may be open to others")]);
    }
    terminal::note(&format!("The page is at http://{}/ until Ctrl-C.", listener.local_addr().map_err(failed)?));
    axum::serve(listener, page::routes(mirror, query, hosts)).await.map_err(failed)?;
    Ok(Answer::Yes)
}
