//! Reads single files in order, as COPY needs in order to say where a bad record is. It counts as a scan does.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use owlake_base::{Column, Result, Type, bail};
use owlake_catalog::{HiveColumn, StoredAs, Table};
use owlake_storage::StoredFile;

use crate::figures::{Counters, ScanFigures};
use crate::infer::self_describing;
use crate::lines::read_records;
use crate::reader::{FileSource, Format, ReadRequest, ScanFile, Sharing, guarded};
use crate::{LakeTable, RecordFraming, ScanContext, TableColumn, TextRecords};

const BATCH_ROWS: usize = 8192;
/// An Avro file's schema must end within this.
const START_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct Loader {
    source: Arc<FileSource>,
}

impl Loader {
    /// The texts are for the history.
    pub fn new(location: &str, format: &str, files: usize, scans: Arc<ScanContext>) -> Self {
        let (table, location, format) = (location.to_owned(), location.to_owned(), format.to_owned());
        let counters = Arc::new(Counters::of(ScanFigures { table, location, format, ..ScanFigures::default() }));
        counters.files_listed.add(files as u64);
        scans.note_started_scan(&counters);
        Self { source: Arc::new(FileSource { scans, counters, sharing: Sharing::Scans { count: 1, capacity: 0 } }) }
    }

    /// `codec` is a name such as `gzip`.
    pub async fn records(
        &self,
        stored: &StoredFile,
        framing: RecordFraming,
        header_lines: usize,
        codec: Option<&str>,
    ) -> Result<BoxStream<'static, Result<TextRecords>>> {
        let codec = codec.and_then(|name| name.to_lowercase().parse().ok());
        let records = guarded(stored, read_records(self.open(stored), framing, header_lines, codec)).await?;
        Ok(naming_the_file(stored, records))
    }

    /// All the columns of a file that says what they are.
    pub async fn rows(
        &self,
        stored: &StoredFile,
        format: StoredAs,
    ) -> Result<(Vec<Column>, BoxStream<'static, Result<RecordBatch>>)> {
        let file = self.open(stored);
        let columns = guarded(stored, columns_of(&file, format)).await?;
        let mut table = Table { storage: format.descriptor(), ..Table::default() };
        table.storage.location = stored.location.to_string();
        table.storage.columns = columns.iter().map(HiveColumn::from).collect();
        table.parameters.insert("parquet.column.index.access".to_owned(), "true".to_owned());
        let visible = |Column { name, ty }: &Column| TableColumn { name: name.clone(), ty: ty.clone(), hidden: false };
        let table =
            LakeTable::of_files(table, columns.iter().map(visible).collect(), Vec::new(), self.source.scans.clone())?;
        let request = Arc::new(ReadRequest::new(&table, &table.readable_columns(), BATCH_ROWS));
        let reader = Format::of(&table.table.storage)?.reader(&table.table.storage, &request)?;
        let splits = guarded(stored, reader.open(file)).await?;
        let batches = stream::iter(splits).then(|split| split.load).try_flatten();
        Ok((columns, naming_the_file(stored, batches.boxed())))
    }

    fn open(&self, stored: &StoredFile) -> Arc<ScanFile> {
        self.source.counters.files_read.add(1);
        Arc::new(ScanFile::new(stored.clone(), self.source.clone()))
    }
}

async fn columns_of(file: &ScanFile, wanted: StoredAs) -> Result<Vec<Column>> {
    if file.is_small() {
        file.tail().await?;
    }
    let start = 0..file.stored.size.min(if wanted == StoredAs::Avro || file.is_small() { START_BYTES } else { 64 });
    let start = file.read_metadata(vec![start.clone()]).await?.slice(start)?;
    let Some((_, mut columns)) = self_describing::schema(file, &start).await?.filter(|(format, _)| *format == wanted)
    else {
        bail!(HiveBadData, "it is not a file in {wanted:?}");
    };
    for column in columns.iter_mut().filter(|column| matches!(column.ty, Type::Timestamp(_))) {
        column.ty = Type::Timestamp(6);
    }
    Ok(columns)
}

fn naming_the_file<T: Send + 'static>(
    stored: &StoredFile,
    items: BoxStream<'static, Result<T>>,
) -> BoxStream<'static, Result<T>> {
    let next = async |(mut items, stored): (BoxStream<'static, Result<T>>, StoredFile)| {
        Ok(guarded(&stored, items.try_next()).await?.map(|item| (item, (items, stored))))
    };
    stream::try_unfold((items, stored.clone()), next).boxed()
}
