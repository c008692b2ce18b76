//! Gathers the keys of a join's build side as it passes, and hands them to the scans that wait for them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_empty_array};
use arrow::compute::{concat, filter, is_not_null};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{Accumulator, ColumnarValue, Operator};
use datafusion_functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion_physical_expr::expressions::{BinaryExpr, Column, DynamicFilterPhysicalExpr, InListExpr, lit};
use datafusion_physical_expr::{PhysicalExpr, PhysicalExprRef, conjunction};
use datafusion_physical_plan::ExecutionPlanProperties;
use datafusion_physical_plan::stream::RecordBatchReceiverStream;
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::batches::{compact_array, used_bytes};
use super::key_set::KeySet;
use super::work::Claim;
use super::{Batches, Exec, Operation, Work};
use crate::codec::{Reader, Wire, Writer, wire_fields};
use crate::plan::has_plain_equality;

/// A stream with more keys than this, or than memory allows, publishes nothing, as they would take long to index and rule out little.
pub const MAX_KEYS: usize = 1 << 21;

/// Up to this many keys are also given as a list, which statistics and Bloom filters can be checked against.
const MAX_LISTED_KEYS: usize = 20;

/// A test of rows that still passes nine in ten after this many is given up.
const TRIAL_ROWS: usize = 50_000;

/// How far each stream may run ahead of the join, which has yet to count these batches against the memory limit.
const BATCHES_AHEAD: usize = 16;

pub struct PublishKeys {
    key: PhysicalExprRef,
    audience: Audience,
    /// What each stream gathered, once it has ended.
    streams: Mutex<Vec<Option<Gathered>>>,
}

pub enum Audience {
    Here(Publication),
    /// The scans, and the rest of the keys, may be on other machines.
    Relayed(usize, Arc<dyn Relay>),
}

pub trait Relay: Send + Sync {
    /// One machine's keys for a publication, or `None` if they are too many.
    fn offer(&self, publication: usize, keys: Option<ArrayRef>) -> Result<()>;
}

pub struct Publication {
    pub operator: Operator,
    pub subscriptions: Vec<Subscription>,
}

wire_fields!(Publication: operator, subscriptions);

struct Gathered {
    /// `None` once they are too many.
    keys: Option<Vec<ArrayRef>>,
    count: usize,
    bytes: usize,
    claim: Claim,
}

/// A scan's end of a publication.
pub struct Subscription {
    scan_schema: SchemaRef,
    /// The expression to test, over the scan's output.
    value: PhysicalExprRef,
    keys: Arc<OnceLock<Keys>>,
    /// What the scan waits for, and prunes by.
    pub pruning: Arc<DynamicFilterPhysicalExpr>,
}

#[derive(Debug, Clone)]
enum Keys {
    None,
    Set(Arc<KeySet>),
    /// Values must stand in this relation to this bound.
    Bound(Operator, ScalarValue),
}

impl PublishKeys {
    pub fn new(key: PhysicalExprRef, audience: Audience, input: &Exec) -> Self {
        let streams = (0..input.output_partitioning().partition_count()).map(|_| None).collect();
        Self { key, audience, streams: Mutex::new(streams) }
    }

    fn gather(&self, batch: &RecordBatch, gathered: &mut Gathered) {
        let Some(mut all) = gathered.keys.take() else { return };
        // A key that fails is the join's to report, if it ever needs that key.
        if let Ok(keys) = self.key.evaluate(batch).and_then(|keys| compact_array(&keys.into_array(batch.num_rows())?)) {
            gathered.count += keys.len();
            gathered.bytes += used_bytes(&keys);
            all.push(keys);
            if gathered.count <= MAX_KEYS && gathered.claim.fits(gathered.bytes) {
                gathered.keys = Some(all);
                return;
            }
        }
        gathered.claim.hold(0);
    }

    fn end_stream(&self, partition: usize, gathered: Gathered, data_type: &DataType) -> Result<()> {
        let mut streams = self.streams.lock();
        let Some(stream) = streams.get_mut(partition) else { return Ok(()) };
        *stream = Some(gathered);
        if streams.iter().any(Option::is_none) {
            return Ok(());
        }
        let all: Vec<Gathered> = streams.drain(..).flatten().collect();
        let mut known = None;
        if has_plain_equality(data_type) && all.iter().all(|gathered| gathered.keys.is_some()) {
            let empty = new_empty_array(data_type);
            let parts = all.iter().flat_map(|gathered| gathered.keys.iter().flatten()).chain([&empty]);
            let keys = concat(&parts.map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?;
            known = Some(filter(&keys, &is_not_null(&keys)?)?);
        }
        match &self.audience {
            Audience::Here(publication) => publication.complete(known.as_ref()),
            Audience::Relayed(number, relay) => relay.offer(*number, known),
        }
    }
}

impl Publication {
    /// Lets the scans go on, with the keys if they are known.
    pub fn complete(&self, keys: Option<&ArrayRef>) -> Result<()> {
        keys.map_or(Ok(()), |keys| self.publish(keys))?;
        self.subscriptions.iter().for_each(|subscription| subscription.pruning.mark_complete());
        Ok(())
    }

    fn publish(&self, keys: &ArrayRef) -> Result<()> {
        let min = fold(MinAccumulator::try_new(keys.data_type())?, keys)?;
        let max = fold(MaxAccumulator::try_new(keys.data_type())?, keys)?;
        let (published, bounds) = match self.operator {
            _ if keys.is_empty() => (Keys::None, Vec::new()),
            Operator::Eq => {
                (Keys::Set(Arc::new(KeySet::new(keys)?)), vec![(Operator::GtEq, min), (Operator::LtEq, max)])
            }
            operator => {
                let bound = if matches!(operator, Operator::Gt | Operator::GtEq) { min } else { max };
                (Keys::Bound(operator, bound.clone()), vec![(operator, bound)])
            }
        };
        for Subscription { value, keys: slot, pruning, .. } in &self.subscriptions {
            let mut tests = vec![KeyTest::of(value, slot, None)];
            slot.get_or_init(|| published.clone());
            if keys.is_empty() {
                tests = vec![lit(false)];
            } else if value.is::<Column>() {
                let compare = |(operator, bound): &(Operator, ScalarValue)| comparison(value, *operator, bound);
                tests.extend(bounds.iter().map(compare));
                if self.operator == Operator::Eq && keys.len() <= MAX_LISTED_KEYS {
                    tests.push(listed(value, keys)?);
                }
            }
            pruning.update(conjunction(tests))?;
        }
        Ok(())
    }
}

fn fold(mut accumulator: impl Accumulator, values: &ArrayRef) -> Result<ScalarValue> {
    accumulator.update_batch(std::slice::from_ref(values))?;
    accumulator.evaluate()
}

fn comparison(value: &PhysicalExprRef, operator: Operator, bound: &ScalarValue) -> PhysicalExprRef {
    Arc::new(BinaryExpr::new(value.clone(), operator, lit(bound.clone())))
}

fn listed(column: &PhysicalExprRef, keys: &ArrayRef) -> Result<PhysicalExprRef> {
    // Only the column's type is looked up in the schema, by position.
    let width = column.downcast_ref::<Column>().map_or(0, Column::index) + 1;
    let schema = Schema::new(vec![Field::new("", keys.data_type().clone(), true); width]);
    Ok(Arc::new(InListExpr::try_new_from_array(column.clone(), keys.clone(), false, &schema)?))
}

impl Operation for PublishKeys {
    fn name(&self) -> &'static str {
        "PublishKeys"
    }

    fn encode(&self, to: &mut Writer) -> Result<()> {
        to.put(&self.key)?;
        match &self.audience {
            Audience::Here(publication) => to.put(publication),
            Audience::Relayed(number, _) => to.put(number),
        }
    }

    /// The build side is read ahead of its join, so that scans need not wait for the joins above it to be built.
    fn run(self: Arc<Self>, work: Work) -> Result<Batches> {
        let data_type = self.key.data_type(&work.schema)?;
        let mut batches = work.read_input()?;
        let mut output = RecordBatchReceiverStream::builder(work.schema.clone(), BATCHES_AHEAD);
        let sender = output.tx();
        output.spawn(async move {
            let mut gathered =
                Gathered { keys: Some(Vec::new()), count: 0, bytes: 0, claim: work.claim("a join's keys") };
            while let Some(batch) = batches.try_next().await? {
                self.gather(&batch, &mut gathered);
                if sender.send(Ok(batch)).await.is_err() {
                    return Ok(());
                }
            }
            self.end_stream(work.partition, gathered, &data_type)
        });
        Ok(Box::pin(output.build()))
    }
}

impl Subscription {
    pub fn new(value: PhysicalExprRef, scan_schema: SchemaRef) -> Self {
        let pruning = Arc::new(DynamicFilterPhysicalExpr::new(vec![value.clone()], lit(true)));
        Self { scan_schema, value, keys: Arc::default(), pruning }
    }

    /// The test to apply to rows that the scan has given, in which the value is `value`.
    pub fn row_test(&self, value: PhysicalExprRef) -> PhysicalExprRef {
        KeyTest::of(&value, &self.keys, Some(Arc::default()))
    }
}

impl Wire for Subscription {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.put(&self.scan_schema)?;
        to.put(&self.value)?;
        to.shared(self.keys.as_ref())?;
        to.put(&self.pruning)
    }

    fn read(from: &mut Reader) -> Result<Self> {
        Ok(Self {
            scan_schema: from.get()?,
            value: from.get()?,
            keys: from.shared(OnceLock::new)?,
            pruning: from.get()?,
        })
    }
}

/// Passes every row that could match the published keys.
#[derive(Debug, Clone)]
pub struct KeyTest {
    value: PhysicalExprRef,
    keys: Arc<OnceLock<Keys>>,
    trial: Option<Arc<Trial>>,
}

#[derive(Debug, Default)]
struct Trial {
    tested: AtomicUsize,
    passed: AtomicUsize,
}

impl KeyTest {
    fn of(value: &PhysicalExprRef, keys: &Arc<OnceLock<Keys>>, trial: Option<Arc<Trial>>) -> PhysicalExprRef {
        Arc::new(Self { value: value.clone(), keys: keys.clone(), trial })
    }

    pub fn encode(&self, to: &mut Writer) -> Result<()> {
        to.shared(self.keys.as_ref())?;
        to.put(&self.trial.is_some())
    }

    pub fn decode(value: &PhysicalExprRef, from: &mut Reader) -> Result<PhysicalExprRef> {
        Ok(Self::of(value, &from.shared(OnceLock::new)?, from.get::<bool>()?.then(Arc::default)))
    }

    fn test(&self, keys: &Keys, batch: &RecordBatch) -> Result<BooleanArray> {
        let evaluate = |expr: &PhysicalExprRef| expr.evaluate(batch)?.into_array(batch.num_rows());
        match keys {
            Keys::None => Ok(vec![false; batch.num_rows()].into()),
            Keys::Set(set) => set.contains(&evaluate(&self.value)?),
            Keys::Bound(operator, bound) => {
                Ok(evaluate(&comparison(&self.value, *operator, bound))?.as_boolean().clone())
            }
        }
    }
}

impl Trial {
    fn has_failed(&self) -> bool {
        let tested = self.tested.load(Relaxed);
        tested > TRIAL_ROWS && self.passed.load(Relaxed) > tested / 10 * 9
    }
}

impl PhysicalExpr for KeyTest {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let keys = self.keys.get().filter(|_| !self.trial.as_deref().is_some_and(Trial::has_failed));
        // The value may fail on a row that would never have reached the join, so a failure passes the batch.
        let Some(Ok(passing)) = keys.map(|keys| self.test(keys, batch)) else {
            return Ok(ScalarValue::from(true).into());
        };
        if let Some(trial) = &self.trial {
            trial.tested.fetch_add(passing.len(), Relaxed);
            trial.passed.fetch_add(passing.true_count(), Relaxed);
        }
        Ok(ColumnarValue::Array(Arc::new(passing)))
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        vec![&self.value]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<PhysicalExprRef>) -> Result<PhysicalExprRef> {
        Ok(Self::of(&children.swap_remove(0), &self.keys, self.trial.clone()))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for KeyTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} among the join's keys", self.value)
    }
}

impl PartialEq for KeyTest {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.keys, &other.keys) && *self.value == *other.value
    }
}

impl Eq for KeyTest {}

impl Hash for KeyTest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}
