//! The commands and their flags.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Print a folder as a Content and a BundleDeployment, for kubectl apply
    Pack {
        dir: PathBuf,
        #[arg(long)]
        cluster_namespace: Vec<String>,
        #[arg(long)]
        commit: Option<String>,
        #[arg(long)]
        name: Option<String>,
        #[arg(long)]
        target: Option<String>,
        #[arg(long)]
        set: Vec<String>,
        #[arg(short = 'f', long = "values")]
        values_files: Vec<PathBuf>,
    },
    /// Print the `CustomResourceDefinitions`
    Crds {
        #[arg(long)]
        dir: Option<PathBuf>,
    },
}
