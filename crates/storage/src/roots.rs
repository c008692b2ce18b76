//! The local folders that a server's clients may reach.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use owlake_base::{Result, error};

use crate::Location;

#[derive(Debug)]
pub struct LocalRoots(Vec<PathBuf>);

impl LocalRoots {
    /// The folders need not exist yet.
    pub fn new(folders: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let resolve = |folder: PathBuf| {
            let resolved = std::path::absolute(&folder).ok().and_then(|absolute| resolved(&absolute));
            resolved.ok_or_else(|| error!(InvalidPath, "Cannot follow the path {}", folder.display()))
        };
        folders.into_iter().map(resolve).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn check(&self, location: &Location) -> Result<()> {
        let is_within = |path: PathBuf| self.0.iter().any(|root| path.starts_with(root));
        if location.bucket().is_some() || resolved(Path::new(location.as_str())).is_some_and(is_within) {
            return Ok(());
        }
        Err(error!(PermissionDenied, "{location} is outside the local folders that this server may use")
            .with_hint("Start the server, and any workers, with --allow-path for that folder.".to_owned()))
    }
}

/// Where the path leads with all links followed, or would once its missing folders were made.
fn resolved(path: &Path) -> Option<PathBuf> {
    for ancestor in path.ancestors() {
        match ancestor.canonicalize() {
            Ok(real) => {
                let missing = path.strip_prefix(ancestor).ok()?;
                return missing.components().all(|it| matches!(it, Component::Normal(_))).then(|| real.join(missing));
            }
            // A link to nothing could come to lead anywhere.
            Err(cause) if cause.kind() == ErrorKind::NotFound && !ancestor.components().as_path().is_symlink() => {}
            Err(_) => return None,
        }
    }
    None
}
