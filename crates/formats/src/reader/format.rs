//! Chooses a reader from a table's or partition's Java class names.

use std::sync::Arc;

use owlake_base::{Result, bail};
use owlake_catalog::{StorageDescriptor, StoredAs};

use super::whole_columns::WholeColumns;
use super::{FileReader, ReadRequest};
use crate::cleansing::CleansedReader;
use crate::containers::Container;
use crate::lines::{self, LineReader};
use crate::parquet::ParquetReader;
use crate::rows::Serde;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Format {
    Parquet,
    #[strum(to_string = "{0}")]
    Lines(Serde),
    #[strum(to_string = "{0}")]
    Container(Container),
}

impl Format {
    pub fn of(storage: &StorageDescriptor) -> Result<Self> {
        let StorageDescriptor { serde, input_format, .. } = storage;
        // Other input formats over this SerDe, such as Hudi's or a symlink manifest's, choose their files differently.
        let is_plain = [StoredAs::Parquet, StoredAs::TextFile]
            .iter()
            .any(|plain| plain.descriptor().input_format == *input_format);
        if serde == StoredAs::Parquet.serde() && is_plain {
            return Ok(Self::Parquet);
        }
        if let Some(serde) = lines::serde_of(storage) {
            return Ok(Self::Lines(serde));
        }
        if let Some(container) = Container::of(storage) {
            return Ok(Self::Container(container));
        }
        bail!(HiveUnsupportedFormat, "Cannot read files of SerDe {serde} with input format {input_format}")
    }

    pub fn is_columnar(self) -> bool {
        matches!(self, Self::Parquet | Self::Container(Container::Orc))
    }

    pub fn reader(self, storage: &StorageDescriptor, request: &Arc<ReadRequest>) -> Result<Arc<dyn FileReader>> {
        CleansedReader::around(self, request, |request| self.plain_reader(storage, request))
    }

    fn plain_reader(self, storage: &StorageDescriptor, request: &Arc<ReadRequest>) -> Result<Arc<dyn FileReader>> {
        match self {
            Self::Parquet => Ok(Arc::new(ParquetReader::new(storage, request.clone()))),
            Self::Container(orc @ Container::Orc) => orc.reader(storage, request),
            Self::Container(container) => WholeColumns::around(request, |request| container.reader(storage, request)),
            Self::Lines(serde) => {
                WholeColumns::around(request, |request| Ok(Arc::new(LineReader::new(serde, storage, request)?)))
            }
        }
    }
}
