//! Where a file or folder is.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use owlake_base::{Result, bail, error};
use serde::{Deserialize, Serialize};

const S3_SCHEME: &str = "s3://";
const FILE_SCHEME: &str = "file://";

/// `s3://bucket/key` or an absolute path. The text is literal: nothing in it is decoded or expanded.
/// Locations sort as S3 lists them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location(Arc<str>);

impl Location {
    /// Takes `s3://`, `s3a://`, `s3n://`, `file://` or a plain path, which is relative to the working folder.
    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
            // Hadoop writes a local path with one slash.
            None => Self::parse_path(text.strip_prefix("file:").filter(|path| path.starts_with('/')).unwrap_or(text)),
            Some((scheme, rest)) => match scheme.to_ascii_lowercase().as_str() {
                "s3" | "s3a" | "s3n" => Self::parse_s3(rest),
                "file" if rest.starts_with('/') => Self::parse_path(rest),
                "file" => bail!(InvalidPath, "A path after {FILE_SCHEME} must start with a slash: {text}"),
                _ => bail!(NotSupported, "A location must be on S3 (s3://bucket/folder/) or a local path: {text}"),
            },
        }
    }

    fn parse_s3(bucket_and_key: &str) -> Result<Self> {
        let (bucket, key) = bucket_and_key.split_once('/').unwrap_or((bucket_and_key, ""));
        let is_legal = |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
        if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) || !bucket.chars().all(is_legal) {
            bail!(InvalidPath, "'{bucket}' is not a bucket's name, in {S3_SCHEME}{bucket_and_key}");
        }
        Ok(Self::on_s3(bucket, key))
    }

    fn parse_path(text: &str) -> Result<Self> {
        let path = std::path::absolute(text).map_err(|cause| error!(InvalidPath, "'{text}' is no path: {cause}"))?;
        Self::on_disk(&path)
    }

    pub(crate) fn on_s3(bucket: &str, key: &str) -> Self {
        Self([S3_SCHEME, bucket, "/", key].concat().into())
    }

    pub(crate) fn on_disk(path: &Path) -> Result<Self> {
        let text = path.to_str().ok_or_else(|| error!(InvalidPath, "The name of {} is not UTF-8", path.display()))?;
        Ok(Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` on disk.
    pub fn bucket(&self) -> Option<&str> {
        self.bucket_and_key().map(|(bucket, _)| bucket)
    }

    pub(crate) fn bucket_and_key(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix(S3_SCHEME)?.split_once('/')
    }

    /// The same place with a final slash, so that `logs` does not take in `logs-old`.
    pub fn folder(&self) -> Self {
        if self.0.ends_with('/') { self.clone() } else { self.join("") }
    }

    pub fn join(&self, relative: &str) -> Self {
        let separator = if self.0.ends_with('/') { "" } else { "/" };
        Self([&self.0, separator, relative].concat().into())
    }

    /// What follows `prefix`, if this location starts with it.
    pub fn relative_to(&self, prefix: &Self) -> Option<&str> {
        self.0.strip_prefix(prefix.as_str())
    }

    /// The longest prefix that one LIST of both could use. Only keys of one bucket have one.
    pub fn common_prefix(&self, other: &Self) -> Option<Self> {
        let (bucket, key) = self.bucket_and_key()?;
        let (_, other_key) = other.bucket_and_key().filter(|(other_bucket, _)| *other_bucket == bucket)?;
        let shared = key.bytes().zip(other_key.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
        Some(Self::on_s3(bucket, &key[..key.floor_char_boundary(shared)]))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use owlake_base::ErrorCode;

    use super::*;

    fn parse(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn spellings_of_one_place_are_equal_and_keys_stay_literal() {
        assert_eq!(parse("S3A://lake/a b/%41+*").as_str(), "s3://lake/a b/%41+*");
        assert_eq!(parse("s3n://lake"), parse("s3://lake/"));
        assert_eq!(parse("file:///data/%41"), parse("/data/./%41"));
        assert_eq!(parse("data").as_str(), std::env::current_dir().unwrap().join("data").to_str().unwrap());
    }

    #[test]
    fn refuses_what_names_no_place() {
        for text in ["", "s3://", "s3:///key", "s3://a b/key", "s3://../key", "s3://host:1/key", "file://data"] {
            assert_eq!(Location::parse(text).unwrap_err().code, ErrorCode::InvalidPath, "{text}");
        }
        assert_eq!(Location::parse("hdfs://node/data").unwrap_err().code, ErrorCode::NotSupported);
    }

    #[test]
    fn a_common_prefix_stays_in_one_bucket_and_between_characters() {
        assert_eq!(parse("s3://lake/t/é").common_prefix(&parse("s3://lake/t/è")), Some(parse("s3://lake/t/")));
        assert_eq!(parse("s3://lake/t").common_prefix(&parse("s3://lake2/t")), None);
        assert_eq!(parse("/t/a").common_prefix(&parse("/t/b")), None);
    }
}
