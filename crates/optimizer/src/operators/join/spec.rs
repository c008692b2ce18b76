//! What a join computes, apart from where its rows come from. The held side is the left, as in DataFusion.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion_common::{JoinSide, JoinType, NullEquality, Result};
use datafusion_physical_expr::PhysicalExprRef;
use datafusion_physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion_physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};

use crate::codec::{Reader, Wire, Writer, wire_choice, wire_fields};
use crate::operators::Exec;
use crate::operators::keys::Keys;

#[derive(Clone)]
pub struct JoinSpec {
    pub kind: JoinType,
    pub build: JoinInput,
    pub probe: JoinInput,
    pub nulls: NullEquality,
    pub filter: Option<JoinFilter>,
    pub projection: Vec<usize>,
}

#[derive(Clone)]
pub struct JoinInput {
    pub schema: SchemaRef,
    /// With none, every pair of rows is tried.
    pub keys: Vec<PhysicalExprRef>,
}

pub fn tracks_build(kind: JoinType) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    matches!(kind, Left | LeftSemi | LeftAnti | LeftMark | Full)
}

impl JoinSpec {
    pub(super) fn operator(&self, build: Exec, probe: Exec, mode: PartitionMode) -> Result<Exec> {
        let (filter, projection) = (self.filter.clone(), Some(self.projection.clone()));
        if self.build.keys.is_empty() {
            return Ok(Arc::new(NestedLoopJoinExec::try_new(build, probe, filter, &self.kind, projection)?));
        }
        let keys = self.build.keys.iter().cloned().zip(self.probe.keys.iter().cloned()).collect();
        HashJoinExecBuilder::new(build, probe, keys, self.kind)
            .with_filter(filter)
            .with_projection(projection)
            .with_partition_mode(mode)
            .with_null_equality(self.nulls)
            .build_exec()
    }

    /// Whether the output depends on which held rows found a match, which takes all of the other side to tell.
    pub(super) fn tracks_build(&self) -> bool {
        tracks_build(self.kind)
    }

    pub(super) fn gives_pairs(&self) -> bool {
        matches!(self.kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
    }

    /// An empty table for the keys, if there are any and they can be packed.
    pub(super) fn key_table(&self) -> Result<Option<Keys>> {
        let types = |side: &JoinInput| side.keys.iter().map(|key| key.data_type(&side.schema)).collect::<Result<_>>();
        let (held, probed): (Vec<_>, Vec<_>) = (types(&self.build)?, types(&self.probe)?);
        Ok(Keys::new(&held, self.nulls).filter(|_| held == probed))
    }

    /// The same output, from holding the other side.
    pub(super) fn swapped(&self) -> Self {
        let (build_width, probe_width) = (self.build.schema.fields().len(), self.probe.schema.fields().len());
        let gives_both = self.gives_pairs();
        let moved =
            |&column: &usize| if gives_both { (column + probe_width) % (build_width + probe_width) } else { column };
        Self {
            kind: self.kind.swap(),
            build: self.probe.clone(),
            probe: self.build.clone(),
            nulls: self.nulls,
            filter: self.filter.as_ref().map(JoinFilter::swap),
            projection: self.projection.iter().map(moved).collect(),
        }
    }
}

wire_fields!(JoinSpec: kind, build, probe, nulls, filter, projection);
wire_fields!(JoinInput: schema, keys);
wire_fields!(ColumnIndex: index, side);
wire_choice!(JoinType: Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark);
wire_choice!(JoinSide: Left, Right);
wire_choice!(NullEquality: NullEqualsNothing, NullEqualsNull);

impl Wire for JoinFilter {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.put(self.schema())?;
        to.put(self.expression())?;
        to.put(&self.column_indices().to_vec())
    }

    fn read(from: &mut Reader) -> Result<Self> {
        let schema = from.get()?;
        Ok(Self::new(from.get()?, from.get()?, schema))
    }
}
