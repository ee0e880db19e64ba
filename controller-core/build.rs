//! Lists the files in `health-rules/`, so that a new family needs no Rust.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=health-rules");
    let mut rows = Vec::new();
    for entry in fs::read_dir("health-rules")? {
        let file = entry?.file_name();
        if let Some(domain) = file.to_str().and_then(|name| name.strip_suffix(".yaml")) {
            let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/health-rules/{domain}.yaml\")");
            rows.push(format!("({domain:?}, include_str!({path}))"));
        }
    }
    rows.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("families.rs"), format!("&[{}]", rows.join(",\n")))
}
