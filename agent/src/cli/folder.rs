//! The commands that need no cluster.

use controller_core::inspect::{self, Folder, to_yaml};

use super::Command;

pub fn run(command: Command) -> Result<String, Box<dyn std::error::Error>> {
    let items = match command {
        Command::Pack { dir, cluster_namespace, commit, name, target, set, values_files } => {
            let packed = Folder { dir, name, target, set, values_files }.pack(&cluster_namespace, commit.as_deref())?;
            for warning in &packed.warnings {
                eprintln!("warning: {warning}");
            }
            packed.items
        }
        Command::Crds { dir: None } => inspect::crds(),
        Command::Crds { dir: Some(dir) } => {
            std::fs::create_dir_all(&dir)?;
            for crd in inspect::crds() {
                let plural = crd["spec"]["names"]["plural"].as_str().unwrap_or_default();
                std::fs::write(dir.join(format!("{plural}.yaml")), to_yaml(&crd))?;
            }
            Vec::new()
        }
    };
    Ok(items.iter().map(to_yaml).collect::<Vec<_>>().join("---\n"))
}
