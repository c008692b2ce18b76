//! The files that Athena leaves at a query's output location. They appear only if all of them are whole.

use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use owlake_base::{Column, Dialect, Result, Type, error};
use owlake_engine::{Execution, Output, Written};
use owlake_storage::{Location, Staging, Store, Upload};

use super::{Layout, Record, ResultFile, metadata_file};
use crate::output::{Format, ResultWriter, TextRows, WriteError, column_info};

const DESCRIPTION_WIDTH: usize = 20;

pub(super) struct ResultFiles {
    staging: Arc<Staging>,
    location: Location,
    layout: Layout,
    columns: Vec<Column>,
    csv: Option<Box<dyn ResultWriter>>,
    /// Opened with the first bytes, since an UNLOAD may want the same folder, and want it empty.
    upload: Option<Upload>,
    rows: u64,
}

impl ResultFiles {
    pub fn new(store: Store, record: &Record) -> Result<Self> {
        let location = record.output.clone().ok_or_else(|| error!(InvalidPath, "The query has no output location"))?;
        store.check(&location)?;
        let (staging, layout) = (Staging::new(store, false), record.kind.layout);
        Ok(Self { staging, location, layout, columns: Vec::new(), csv: None, upload: None, rows: 0 })
    }

    pub async fn receive(&mut self, execution: &mut Execution) -> Result<()> {
        while let Some(output) = execution.next().await {
            match output {
                _ if !self.layout.has_rows() => {}
                Output::Columns { columns, .. } => {
                    self.csv = (self.layout == Layout::Csv)
                        .then(|| Format::Csv.writer(columns.clone(), false, Dialect::Athena));
                    self.columns = columns;
                }
                Output::Rows(rows) => {
                    let bytes = self.encode(&rows)?;
                    self.upload()?.write(&bytes).await?;
                }
            }
        }
        Ok(())
    }

    pub async fn complete(&mut self, written: Option<Written>, record: &mut Record) -> Result<()> {
        let mut bytes = 0;
        if self.layout.is_write() {
            let Written { rows, files, .. } = written.unwrap_or_default();
            (record.rows_written, self.columns) = (Some(rows), vec![Column { name: "rows".into(), ty: Type::BigInt }]);
            if !record.is_managed {
                let (manifest, lines) =
                    (self.beside("-manifest.csv")?, files.iter().map(|it| format!("{it}\n")).join(""));
                self.staging.write(manifest.clone(), lines.as_bytes()).await?;
                record.manifest = Some(manifest);
            }
        } else {
            let mut ending = Vec::new();
            self.csv.take().map_or(Ok(()), |csv| csv.finish(&mut ending)).map_err(statement_error)?;
            self.upload()?.write(&ending).await?;
            if let Some(upload) = self.upload.take() {
                bytes = upload.size();
                upload.finish().await?;
            }
        }
        record.result = ResultFile { columns: self.columns.iter().map(column_info).collect(), rows: self.rows, bytes };
        if !record.is_managed {
            self.staging.write(self.beside(".metadata")?, &metadata_file::encode(record)).await?;
        }
        self.staging.publish().await
    }

    pub async fn abandon(self) {
        if let Err(error) = self.staging.abandon().await {
            tracing::warn!(location = %self.location, reason = error.message, "Part of a result may be left");
        }
    }

    fn encode(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(csv) = &mut self.csv {
            self.rows += rows.num_rows() as u64;
            return csv.write(rows, &mut bytes).map(|()| bytes).map_err(statement_error);
        }
        let width = if self.layout == Layout::Description { DESCRIPTION_WIDTH } else { 0 };
        for row in TextRows::render(rows, &self.columns)?.iter() {
            let line = row.map(|value| format!("{:width$}", value.unwrap_or_default().replace('\n', "\\n"))).join("\t");
            bytes.extend((self.rows > 0).then_some(b'\n').into_iter().chain(line.bytes()));
            self.rows += 1;
        }
        Ok(bytes)
    }

    fn upload(&mut self) -> Result<&mut Upload> {
        let upload = self.upload.take().map_or_else(|| self.staging.create(self.location.clone()), Ok)?;
        Ok(self.upload.insert(upload))
    }

    fn beside(&self, suffix: &str) -> Result<Location> {
        Location::parse(&format!("{}{suffix}", self.location))
    }
}

fn statement_error(error: WriteError) -> owlake_base::Error {
    let internal = |cause: io::Error| error!(GenericInternalError, "{cause}");
    match error {
        WriteError::Statement(error) => error,
        WriteError::Io(cause) => internal(cause),
    }
}
