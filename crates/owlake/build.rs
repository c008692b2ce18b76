//! Names this build by its sources. A worker runs a coordinator's plans only if the names agree.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for name in ["base", "catalog", "engine", "formats", "functions", "optimizer", "storage"] {
        let folder = format!("../{name}/src");
        println!("cargo::rerun-if-changed={folder}");
        add(Path::new(&folder), &mut hasher)?;
    }
    println!("cargo::rustc-env=OWLAKE_BUILD={:08x}", hasher.finish() as u32);
    Ok(())
}

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|content| content.hash(hasher));
    }
    let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| add(entry, hasher))
}
