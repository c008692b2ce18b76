//! Files on local disk.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use owlake_base::{Error, ErrorCode, Result, error};
use walkdir::{DirEntry, WalkDir};

use crate::{Location, PutCondition, PutOutcome, StoredFile};

/// Follows links. Names that start with a dot are left out, to keep clear of snapshots and editors' locks.
pub(crate) fn list(folder: &Location) -> Result<Vec<StoredFile>> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(folder.as_str()).follow_links(true).into_iter().filter_entry(is_visible) {
        let file = entry.and_then(|entry| {
            entry.file_type().is_file().then(|| Ok((entry.metadata()?, entry.into_path()))).transpose()
        });
        match file {
            Ok(Some((metadata, path))) => files.push(describe(Location::on_disk(&path)?, &metadata)?),
            Ok(None) => {}
            Err(cause) if is_absence(&cause) => {}
            Err(cause) => {
                let code = cause.io_error().map_or(ErrorCode::HiveFilesystemError, code_of);
                return Err(Error::new(code, format!("Cannot list {folder}: {cause}")));
            }
        }
    }
    files.sort_unstable_by(|left, right| left.location.cmp(&right.location));
    Ok(files)
}

pub(crate) fn read(file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
    let length = range.end - range.start;
    let attempt = || {
        let mut handle = File::open(file.location.as_str())?;
        handle.seek(SeekFrom::Start(range.start))?;
        let mut bytes = Vec::with_capacity(length as usize);
        (&handle).take(length).read_to_end(&mut bytes)?;
        Ok((bytes, handle.metadata()?))
    };
    let (bytes, metadata) = attempt().map_err(|cause: io::Error| match cause.kind() {
        ErrorKind::NotFound => file.deleted(),
        _ => failed("read", &file.location, &cause),
    })?;
    // Checked after the read, so that a change during it is seen too.
    if bytes.len() as u64 != length || describe(file.location.clone(), &metadata)? != *file {
        return Err(file.replaced());
    }
    Ok(bytes.into())
}

pub(crate) fn head(location: &Location) -> Result<Option<StoredFile>> {
    let metadata = unless_absent(fs::metadata(location.as_str())).map_err(|cause| failed("read", location, &cause))?;
    metadata.filter(|metadata| !metadata.is_dir()).map(|metadata| describe(location.clone(), &metadata)).transpose()
}

/// Takes the end of a path for the start of names, as S3 does.
pub(crate) fn list_prefix(prefix: &Location) -> Result<Vec<StoredFile>> {
    let failure = |cause| failed("list", prefix, &cause);
    let parent = Path::new(prefix.as_str()).parent().unwrap_or(Path::new("/"));
    let mut files = Vec::new();
    for entry in unless_absent(fs::read_dir(parent)).map_err(failure)?.into_iter().flatten() {
        let path = entry.map_err(failure)?.path();
        if path.to_string_lossy().starts_with(prefix.as_str()) {
            let location = Location::on_disk(&path)?;
            files.extend(if path.is_dir() { list(&location.folder())? } else { Vec::from_iter(head(&location)?) });
        }
    }
    files.sort_by(|left, right| left.location.cmp(&right.location));
    Ok(files)
}

pub(crate) fn get(location: &Location) -> Result<Option<(StoredFile, Bytes)>> {
    let attempt = File::open(location.as_str()).and_then(|mut handle| {
        let (metadata, mut bytes) = (handle.metadata()?, Vec::new());
        handle.read_to_end(&mut bytes)?;
        Ok((metadata, bytes))
    });
    let found = unless_absent(attempt).map_err(|cause| failed("read", location, &cause))?;
    found.map(|(metadata, bytes)| Ok((describe(location.clone(), &metadata)?, bytes.into()))).transpose()
}

/// Writers take turns by a lock on the folder. So the file that is written aside can have a fixed name, and one that
/// a killed writer left is used again.
pub(crate) fn put(location: &Location, bytes: &[u8], condition: &PutCondition) -> Result<PutOutcome> {
    let path = Path::new(location.as_str());
    let folder = path.parent().unwrap_or(path);
    let aside = folder.join(".owlake-partial");
    let attempt = || {
        fs::create_dir_all(folder)?;
        let turn = File::open(folder)?;
        turn.lock()?;
        let current = unless_absent(fs::metadata(path))?;
        let is_met = match condition {
            PutCondition::Always => true,
            PutCondition::IfAbsent => current.is_none(),
            PutCondition::IfVersion(expected) => current.as_ref().is_some_and(|found| version(found) == **expected),
        };
        if !is_met {
            return Ok(PutOutcome::Conflict);
        }
        let replace = || {
            unless_absent(fs::remove_file(&aside))?;
            let mut file = File::create_new(&aside)?;
            current.map_or(Ok(()), |current| file.set_permissions(current.permissions()))?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&aside, path)?;
            file.metadata()
        };
        let written = replace().inspect_err(|_| drop(fs::remove_file(&aside)))?;
        turn.sync_all()?;
        Ok(PutOutcome::Written { version: Some(version(&written).into()) })
    };
    attempt().map_err(|cause| failed("write", location, &cause))
}

pub(crate) fn delete(location: &Location) -> Result<()> {
    unless_absent(fs::remove_file(location.as_str())).map(drop).map_err(|cause| failed("delete", location, &cause))
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

pub(crate) fn failed(action: &str, location: &Location, cause: &io::Error) -> Error {
    Error::new(code_of(cause), format!("Cannot {action} {location}: {cause}"))
}

fn describe(location: Location, metadata: &Metadata) -> Result<StoredFile> {
    let modified =
        metadata.modified().map_err(|cause| error!(HiveFilesystemError, "Cannot read {location}: {cause}"))?;
    let modified = DateTime::<Utc>::from(modified);
    Ok(StoredFile { location, size: metadata.len(), modified, version: Some(version(metadata).into()) })
}

/// Copying tools can preserve a file's modification time, but not its inode's.
#[cfg(unix)]
fn version(metadata: &Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    format!("{}-{}.{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn version(metadata: &Metadata) -> String {
    format!("{:?}", metadata.modified().ok())
}

/// Whether the walk merely found nothing there. A link to nothing is a fault, since it stands for missing data.
fn is_absence(cause: &walkdir::Error) -> bool {
    let is_missing = |cause: &io::Error| matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    let is_data_link = |path: &Path| {
        let is_hidden = path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]));
        !is_hidden && path.components().as_path().is_symlink()
    };
    cause.io_error().is_some_and(is_missing) && !cause.path().is_some_and(is_data_link)
}

fn code_of(cause: &io::Error) -> ErrorCode {
    match cause.kind() {
        ErrorKind::PermissionDenied => ErrorCode::PermissionDenied,
        _ => ErrorCode::HiveFilesystemError,
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn list_path(path: &Path) -> Result<Vec<StoredFile>> {
        list(&Location::on_disk(path).unwrap().folder())
    }

    #[test]
    fn follows_links_and_reports_broken_ones() {
        let root = tempfile::tempdir().unwrap();
        let (table, elsewhere) = (root.path().join("table"), root.path().join("elsewhere"));
        assert_eq!(list_path(&table).unwrap(), []);
        fs::create_dir(&table).unwrap();
        fs::create_dir(&elsewhere).unwrap();
        fs::write(elsewhere.join("a"), "data").unwrap();
        symlink(&elsewhere, table.join("linked")).unwrap();
        symlink("nowhere", table.join(".#lock")).unwrap();
        let files = list_path(&table).unwrap();
        assert_eq!(files.len(), 1);
        assert_eq!(read(&files[0], 1..3).unwrap(), "at");

        symlink(&table, elsewhere.join("loop")).unwrap();
        assert!(list_path(&table).unwrap_err().message.contains("loop"));
        fs::remove_dir_all(&elsewhere).unwrap();
        assert!(list_path(&table).unwrap_err().message.contains("linked"));
    }

    #[test]
    fn writes_only_when_the_condition_holds() {
        let root = tempfile::tempdir().unwrap();
        let location = Location::on_disk(&root.path().join("new/report.json")).unwrap();
        let PutOutcome::Written { version: Some(first) } = put(&location, b"1", &PutCondition::IfAbsent).unwrap()
        else {
            panic!("nothing was there");
        };
        assert_eq!(head(&location).unwrap().unwrap().version.as_ref(), Some(&first));
        assert_eq!(put(&location, b"2", &PutCondition::IfAbsent).unwrap(), PutOutcome::Conflict);
        assert_ne!(put(&location, b"3", &PutCondition::IfVersion(first.clone())).unwrap(), PutOutcome::Conflict);
        assert_eq!(put(&location, b"4", &PutCondition::IfVersion(first)).unwrap(), PutOutcome::Conflict);
        assert_eq!(get(&location).unwrap().unwrap().1, "3");
        delete(&location).unwrap();
        assert_eq!(head(&location).unwrap(), None);
    }

    #[test]
    fn refuses_to_read_a_file_that_changed_after_listing() {
        let root = tempfile::tempdir().unwrap();
        let (path, replacement) = (root.path().join("a"), root.path().join(".next"));
        fs::write(&path, "old").unwrap();
        let listed = list_path(root.path()).unwrap().remove(0);
        fs::write(&replacement, "new").unwrap();
        fs::rename(&replacement, &path).unwrap();
        assert_eq!(read(&listed, 0..3).unwrap_err().code, ErrorCode::HiveCannotOpenSplit);
        fs::remove_file(&path).unwrap();
        assert_eq!(read(&listed, 0..3).unwrap_err().code, ErrorCode::HiveFileNotFound);
    }
}
