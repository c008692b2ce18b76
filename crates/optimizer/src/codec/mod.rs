//! Executable plans as bytes, so that another process of the same version can run them. DataFusion's codec does its
//! own operators and expressions, and calls on this one for ours. The bytes are never stored.

mod functions;
mod wire;

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use datafusion_common::{Result, internal_err, not_impl_err};
use datafusion_execution::TaskContext;
use datafusion_expr::{AggregateUDF, HigherOrderUDF, Operator, ScalarUDF, WindowUDF};
use datafusion_physical_expr::expressions::BinaryExpr;
use datafusion_physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion_physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion_physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion_physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion_physical_plan::{ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use owlake_formats::{PortableScan, ScanContext, ScanExec};
use owlake_functions::{lazy_operator, with_lazy_logic};
use parking_lot::Mutex;

pub use wire::{Reader, Wire, Writer};
pub(crate) use wire::{wire_choice, wire_fields};

use self::functions::FunctionCodec;
pub(crate) use self::wire::garbled;
use crate::incremental::{Cuts, Cutter, Lane, Ledger};
use crate::operators::{
    Audience, Exec, ExpandSets, Group, HeldJoin, KeepTop, KeyTest, MergeSorted, Operation, OperationExec, PublishKeys,
    Share, Sort, TakeTurns, Windows,
};
use crate::stages::{Board, Forward, Inlet, Outpost};

const SCAN: &str = "Scan";

/// One is made for each plan.
pub struct Codec {
    pub(crate) role: Role,
    shared: SharedParts,
}

/// What several parts of a plan have in common, by its address in the process that wrote it.
pub(crate) type SharedParts = Arc<Mutex<HashMap<usize, Arc<dyn Any + Send + Sync>>>>;

pub(crate) enum Role {
    /// Its plans run in one process, and read through this.
    Alone(Arc<ScanContext>),
    /// It writes a stage that this many workers will run.
    Coordinator(Arc<Board>, usize),
    /// It reads the stage for one of several workers.
    Worker(Arc<Outpost>, Lane),
}

impl Codec {
    /// Decoded scans read through `scans`.
    pub fn new(scans: Arc<ScanContext>) -> Self {
        Self { role: Role::Alone(scans), shared: Arc::default() }
    }

    pub(crate) fn in_role(role: Role, shared: SharedParts) -> Self {
        Self { role, shared }
    }

    pub(crate) fn write(&self, value: &impl Wire) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Writer { codec: self, bytes: &mut bytes }.put(value).map(|()| bytes)
    }

    pub fn encode(&self, plan: Exec) -> Result<Bytes> {
        physical_plan_to_bytes_with_extension_codec(plan, self)
    }

    pub fn decode(&self, bytes: &[u8], context: &TaskContext) -> Result<Exec> {
        physical_plan_from_bytes_with_extension_codec(bytes, context, self)
    }

    fn read_scan(&self, from: &mut Reader) -> Result<Exec> {
        let scan: PortableScan = serde_json::from_str(&from.get::<String>()?).map_err(garbled)?;
        let scan = match &self.role {
            Role::Alone(scans) => scan.open(from.get()?, scans.clone())?,
            Role::Worker(outpost, lane) => {
                let (scan, number) = (scan.open(from.get()?, outpost.scans.clone())?, from.get()?);
                let cutter = from.get::<Option<Cuts>>()?.map(|cuts| Cutter::new(cuts, *lane)).transpose()?;
                scan.fed_by(outpost.uplink.clone(), number, cutter.map(|cutter| Arc::new(cutter) as _))
            }
            Role::Coordinator(..) => return Err(garbled("it came back to the coordinator")),
        };
        from.scope = scan.schema();
        Ok(Arc::new(scan.with_dynamic_filters(from.get()?)))
    }

    fn write_scan(&self, scan: &ScanExec, to: &mut Writer) -> Result<()> {
        to.plain(&SCAN)?;
        to.put(&serde_json::to_string(&scan.portable(matches!(self.role, Role::Alone(_)))).map_err(garbled)?)?;
        to.put(&scan.conditions().to_vec())?;
        if let Role::Coordinator(board, workers) = &self.role {
            to.put(&board.add_scan(scan, *workers))?;
            let ledger = scan.gate().and_then(|gate| (gate as &dyn Any).downcast_ref::<Ledger>());
            to.put(&ledger.map(Ledger::cuts))?;
        }
        to.put(&scan.dynamic_filters().to_vec())
    }

    fn read_audience(&self, from: &mut Reader) -> Result<Audience> {
        Ok(match &self.role {
            Role::Worker(outpost, _) => Audience::Relayed(from.get()?, Arc::new(Forward(outpost.uplink.clone()))),
            _ => Audience::Here(from.get()?),
        })
    }
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Codec")
    }
}

fn write_operation(exec: &Exec, operation: &dyn Operation, to: &mut Writer) -> Result<()> {
    to.plain(&operation.name())?;
    to.put(&exec.schema())?;
    to.put(&exec.output_partitioning().partition_count())?;
    operation.encode(to)
}

/// Planning is over, so the result need not know how its rows are ordered or partitioned.
fn read_operation(name: &str, inputs: &[Exec], from: &mut Reader) -> Result<Exec> {
    let (schema, streams) = (from.get()?, Partitioning::UnknownPartitioning(from.get()?));
    let (emission, boundedness) = (EmissionType::Both, Boundedness::Bounded);
    let properties = Arc::new(PlanProperties::new(EquivalenceProperties::new(schema), streams, emission, boundedness));
    let exec = |operation| OperationExec::with_properties(inputs.to_vec(), operation, properties.clone());
    if name == "Inlet" {
        return Ok(exec(Arc::new(Inlet::read(from)?)));
    }
    let Some(input) = inputs.first() else { return internal_err!("{name} has no input") };
    from.scope = input.schema();
    Ok(exec(match name {
        // Each reader brings a copy of the shared plan, and all must run the same one.
        "Share" => return Ok(Exec::clone(&*from.shared(|| exec(Arc::new(Share::new(input))))?)),
        "Explained" | "Placed" | "TakeTurns" => Arc::new(TakeTurns) as Arc<dyn Operation>,
        "ExpandSets" => Arc::new(from.get::<ExpandSets>()?),
        "Group" => Arc::new(from.get::<Group>()?),
        "HeldJoin" => Arc::new(from.get::<HeldJoin>()?),
        "KeepTop" => Arc::new(from.get::<KeepTop>()?),
        "MergeSorted" => Arc::new(MergeSorted(from.get()?)),
        "PublishKeys" => Arc::new(PublishKeys::new(from.get()?, from.codec.read_audience(from)?, input)),
        "Sort" => Arc::new(from.get::<Sort>()?),
        "Tally" if let Role::Worker(outpost, _) = &from.codec.role => outpost.tally(from.get()?),
        "Windows" => Arc::new(from.get::<Windows>()?),
        _ => return not_impl_err!("A plan has the unknown operator {name}"),
    }))
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, node: Exec, bytes: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        let to = &mut Writer { codec: self, bytes };
        match (node.downcast_ref::<ScanExec>(), node.downcast_ref::<OperationExec>()) {
            (Some(scan), _) => self.write_scan(scan, to),
            (_, Some(exec)) => write_operation(&node, exec.operation.as_ref(), to),
            _ => not_impl_err!("{} can't be encoded", node.name()),
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Exec],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Exec> {
        let from = &mut Reader::new(self, bytes);
        match from.get::<String>()?.as_str() {
            SCAN => self.read_scan(from),
            name => read_operation(name, inputs, from),
        }
    }

    fn try_encode_expr(&self, node: &PhysicalExprRef, bytes: &mut Vec<u8>, _: &PhysicalExprEncodeCtx) -> Result<()> {
        let (to, operator) = (&mut Writer { codec: self, bytes }, lazy_operator(node));
        to.put(&operator)?;
        match node.downcast_ref::<KeyTest>() {
            Some(test) => test.encode(to),
            None if operator.is_some() => Ok(()),
            None => not_impl_err!("{node} can't be encoded"),
        }
    }

    fn try_decode_expr(
        &self,
        bytes: &[u8],
        operands: &[PhysicalExprRef],
        _: &PhysicalExprDecodeCtx,
    ) -> Result<PhysicalExprRef> {
        let from = &mut Reader::new(self, bytes);
        match (from.get::<Option<Operator>>()?, operands) {
            (Some(operator), [left, right]) => {
                with_lazy_logic(Arc::new(BinaryExpr::new(left.clone(), operator, right.clone())))
            }
            (None, [value]) => KeyTest::decode(value, from),
            _ => internal_err!("An expression has {} operands", operands.len()),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        FunctionCodec.try_encode_udf(function, bytes)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        FunctionCodec.try_decode_udf(name, bytes)
    }

    fn try_encode_higher_order_function(&self, function: &HigherOrderUDF, bytes: &mut Vec<u8>) -> Result<()> {
        FunctionCodec.try_encode_higher_order_function(function, bytes)
    }

    fn try_decode_higher_order_function(&self, name: &str, bytes: &[u8]) -> Result<Arc<HigherOrderUDF>> {
        FunctionCodec.try_decode_higher_order_function(name, bytes)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        FunctionCodec.try_encode_udaf(function, bytes)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        FunctionCodec.try_decode_udaf(name, bytes)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, bytes: &mut Vec<u8>) -> Result<()> {
        FunctionCodec.try_encode_udwf(function, bytes)
    }

    fn try_decode_udwf(&self, name: &str, bytes: &[u8]) -> Result<Arc<WindowUDF>> {
        FunctionCodec.try_decode_udwf(name, bytes)
    }
}
