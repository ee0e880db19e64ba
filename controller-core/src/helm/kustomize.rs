//! One run of `kustomize build`, on a tree that `bundle` has already confined.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncReadExt;

use super::guard::{self, Guard};
use super::memory_shares::ProgramStage;
use super::programs::Programs;
use super::workdir::Workdir;
use super::{ProgramError, child, failure};
use crate::bundle::{self, Kustomization};

const TREE: &str = "kustomize";
const LIMIT: Duration = Duration::from_mins(5);

impl Programs {
    /// Builds the kustomization, with `rendered` as its first resource.
    pub async fn kustomize(
        &self,
        workdir: &Workdir,
        kustomization: &Kustomization,
        rendered: &[Value],
    ) -> Result<Vec<Value>, ProgramError> {
        kustomization.refuse_references()?;
        workdir.write_tree(TREE, kustomization.files(rendered))?;
        // With no PATH there is no git to fetch a remote base with.
        let mut command = self.command(self.kustomize_path()?, workdir.path());
        command.arg("build").arg(Path::new(".").join(TREE).join(kustomization.dir())).stdout(Stdio::piped());
        let mut guard = Guard::beside_helm();
        guard.advise(&mut command);
        let mut child =
            command.spawn().map_err(|source| ProgramError::Start { program: "kustomize".into(), source })?;
        let errors = tokio::spawn(child::read_tail(child.stderr.take()));
        let limit = bundle::MAX_BYTES as u64;
        guard.watch(child.id(), ProgramStage::Rendering);
        let mut text = Vec::new();
        let run = async {
            if let Some(output) = child.stdout.take()
                && output.take(limit + 1).read_to_end(&mut text).await? as u64 > limit
            {
                return Err(ProgramError::failed(format!(
                    "kustomize: the output is larger than the limit of {} MiB",
                    limit >> 20
                )));
            }
            Ok(child.wait().await?)
        };
        let late =
            |_| ProgramError::failed(format!("kustomize: it ran for more than the limit of {} s", LIMIT.as_secs()));
        let status = tokio::select! {
            status = tokio::time::timeout(LIMIT, run) => status.map_err(late)??,
            shortage = guard.shortage() => return Err(guard::error("kustomize", shortage)),
        };
        if status.success() {
            return Ok(bundle::objects(&text, "the output of kustomize")?);
        }
        let tree = workdir.path().join(TREE).display().to_string();
        let message =
            failure::message(&errors.await.unwrap_or_default()).replace(&format!("{tree}/"), "").replace(&tree, ".");
        Err(if child::has_given_up(status) {
            ProgramError::failed(format!("kustomize: {message}"))
        } else {
            ProgramError::Stopped { program: "kustomize", why: format!("{status} {message}").into() }
        })
    }
}
