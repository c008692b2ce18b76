//! Where a test's catalog is: in a home alone, or also in a PostgreSQL server of the test's own.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use owlake_base::Result;
use tempfile::TempDir;

use crate::StoredCatalog;

/// Makes two tests of each function that takes a [`Place`].
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $name() {
                super::$name(&super::Place::sqlite()).await;
            })*
        }

        mod postgres {
            $(#[tokio::test]
            async fn $name() {
                super::$name(&super::Place::postgres()).await;
            })*
        }
    };
}
pub(super) use on_both_stores;

pub struct Place {
    folder: TempDir,
    has_postgres: bool,
}

impl Place {
    pub fn sqlite() -> Self {
        Self { folder: TempDir::new().unwrap(), has_postgres: false }
    }

    pub fn postgres() -> Self {
        let place = Self { folder: TempDir::new().unwrap(), has_postgres: true };
        fs::set_permissions(place.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        place.run("initdb", &["--pgdata=data", "--username=tester", "--auth=trust", "--no-sync", "--encoding=UTF8"]);
        place.control("start");
        place
    }

    pub fn open(&self) -> Result<StoredCatalog> {
        let url = format!("host={} user=tester dbname=postgres", self.folder.path().display());
        StoredCatalog::open_with(
            &self.folder.path().join("home"),
            self.has_postgres.then(|| url.parse().unwrap()),
            None,
        )
    }

    pub fn empty(&self) {
        fs::remove_dir_all(self.folder.path().join("home")).ok();
        if self.has_postgres {
            let host = format!("--host={}", self.folder.path().display());
            self.run("psql", &[&host, "-U", "tester", "-d", "postgres", "-qc", "DROP SCHEMA IF EXISTS owlake CASCADE"]);
        }
    }

    /// Starts, restarts or stops the server, which listens on a socket in the folder alone.
    pub fn control(&self, action: &str) {
        let options = format!("-k {} -h '' -c fsync=off", self.folder.path().display());
        self.run("pg_ctl", &[action, "--pgdata=data", "--log=log", "--mode=fast", "-o", &options]);
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        // PostgreSQL refuses to run as root.
        let is_root = self.folder.path().metadata().unwrap().uid() == 0;
        let mut command = Command::new(if is_root { "/usr/sbin/runuser" } else { "env" });
        command.args(if is_root { &["-u", "postgres", "--"][..] } else { &[] }).arg(programs().join(program));
        let output = command.args(arguments).current_dir(&self.folder).stdout(Stdio::null()).output().unwrap();
        assert!(output.status.success() || std::thread::panicking(), "{program}: {output:?}");
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.folder.path().join("data/postmaster.pid").exists() {
            self.control("stop");
        }
    }
}

/// Debian keeps them off the PATH.
fn programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    versions
        .map(|version| version.unwrap().path().join("bin"))
        .find(|it| it.join("initdb").exists())
        .unwrap_or_default()
}
