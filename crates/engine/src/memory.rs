//! The budget of memory that all running queries draw on.
//!
//! An operator that can spill may grow only while it is small beside what is still free, and so may its query. So
//! the busy ones converge on equal shares, and some memory is always left for whoever comes next.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use owlake_base::{Error, ErrorCode, Result, error};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::spill::SpillSpace;

/// The rest is for what operators don't account for, such as batches in flight, and for other programs.
const DEFAULT_PERCENT_OF_MEMORY: u64 = 70;

/// How many times the free memory one operator may hold before it must spill: alone, two thirds of the limit.
const OPERATOR_SHARE: usize = 2;
/// The same for a query: alone, four fifths of the limit.
const QUERY_SHARE: usize = 4;

/// Spilling less than this would free too little to be worth a file.
const WORKING_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=4 << 20;
/// A query is small while it holds less than this, and less than an eighth of the limit.
const MAX_SMALL_QUERY_BYTES: usize = 64 << 20;

/// A share of the machine's memory, or of the container's limit.
pub(crate) fn default_limit() -> Result<u64> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()))
            .map_err(|cause| error!(GenericUserError, "Cannot find the size of memory, so set a limit: {cause}"))?;
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    Ok(total / 100 * DEFAULT_PERCENT_OF_MEMORY)
}

#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    /// What any operator may hold.
    working_bytes: usize,
    small_query_bytes: usize,
    used: AtomicUsize,
}

/// One query's part of the budget.
#[derive(Debug)]
struct Account {
    budget: Arc<Budget>,
    /// Its share by its queue, which changes if it hops.
    most: Option<Arc<AtomicUsize>>,
    spillable: AtomicUsize,
    unspillable: AtomicUsize,
}

impl Budget {
    pub fn new(limit: u64, threads: usize) -> Arc<Self> {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Arc::new(Self {
            limit,
            working_bytes: (limit / 16 / threads).clamp(*WORKING_BYTES.start(), *WORKING_BYTES.end()),
            small_query_bytes: MAX_SMALL_QUERY_BYTES.min(limit / 8),
            used: AtomicUsize::new(0),
        })
    }

    /// The memory and the spill space of one query.
    pub fn environment(self: &Arc<Self>, most: Option<Arc<AtomicUsize>>) -> Result<Arc<RuntimeEnv>> {
        let account = Account { budget: self.clone(), most, spillable: 0.into(), unspillable: 0.into() };
        let disk = DiskManagerBuilder::default().with_temp_file_factory(Arc::new(SpillSpace::default()));
        Ok(RuntimeEnvBuilder::new().with_memory_pool(Arc::new(account)).with_disk_manager_builder(disk).build_arc()?)
    }
}

impl Account {
    fn total_for(&self, reservation: &MemoryReservation) -> &AtomicUsize {
        if reservation.consumer().can_spill() { &self.spillable } else { &self.unspillable }
    }

    fn most(&self) -> usize {
        self.most.as_ref().map_or(usize::MAX, |most| most.load(Relaxed))
    }

    /// Whether `reservation` may grow by `additional` bytes, which would bring all queries to `used`.
    fn allows(&self, reservation: &MemoryReservation, additional: usize, used: usize) -> bool {
        let Budget { limit, working_bytes, small_query_bytes, .. } = *self.budget;
        // Large queries may have taken everything, so small ones can overdraw by enough for two of them.
        let is_small = |held| held <= small_query_bytes && used <= limit.saturating_add(2 * small_query_bytes);
        let (operator, query) = (reservation.size() + additional, self.reserved() + additional);
        let free = limit.saturating_sub(used);
        if operator <= working_bytes {
            true
        } else if reservation.consumer().can_spill() {
            query <= self.most()
                && (is_small(query) || (operator / OPERATOR_SHARE < free && query / QUERY_SHARE < free))
        } else {
            let held = self.unspillable.load(Relaxed) + additional;
            held <= self.most() && (is_small(held) || used <= limit)
        }
    }
}

impl MemoryPool for Account {
    fn name(&self) -> &str {
        "query"
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.budget.used.fetch_add(additional, Relaxed);
        self.total_for(reservation).fetch_add(additional, Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, released: usize) {
        self.total_for(reservation).fetch_sub(released, Relaxed);
        self.budget.used.fetch_sub(released, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> DataFusionResult<()> {
        let grown = |used: usize| {
            used.checked_add(additional).filter(|&used| additional == 0 || self.allows(reservation, additional, used))
        };
        self.budget
            .used
            .try_update(Relaxed, Relaxed, grown)
            .map_err(|used| refusal(reservation, additional, used, self.most()))?;
        self.total_for(reservation).fetch_add(additional, Relaxed);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.spillable.load(Relaxed) + self.unspillable.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.budget.limit.min(self.most()))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn refusal(reservation: &MemoryReservation, additional: usize, used: usize, most: usize) -> DataFusionError {
    let name = reservation.consumer().name();
    // Our operators name themselves in the user's terms. DataFusion's aggregates do not.
    let holder = if name.contains("AggregateStream") { "an aggregate" } else { name };
    let needed = ByteSize(reservation.size().saturating_add(additional) as u64);
    let elsewhere = ByteSize(used.saturating_sub(reservation.size()) as u64);
    let share = if most < usize::MAX {
        format!(", and its queue gives a query {}", ByteSize(most as u64))
    } else {
        String::new()
    };
    DataFusionError::ResourcesExhausted(format!(
        "{holder} needs {needed} or more, with {elsewhere} in use elsewhere{share}"
    ))
}

/// Puts the budget's refusal in the user's terms. Other errors pass through.
pub(crate) fn name_the_limit(error: Error, limit: u64) -> Error {
    if error.code != ErrorCode::ExceededLocalMemoryLimit {
        return error;
    }
    error!(ExceededLocalMemoryLimit, "Query exceeded the memory limit of {}: {}", ByteSize(limit), error.message)
        .with_hint("Raise the memory limit, or split the rows into more groups or window partitions.".to_owned())
}

#[cfg(test)]
mod tests {
    use datafusion::execution::memory_pool::MemoryConsumer;

    use super::*;

    const MIB: usize = 1 << 20;
    const LIMIT: usize = 1000 * MIB;

    /// The reservations of a new query.
    fn query<const N: usize>(budget: &Arc<Budget>, can_spill: bool) -> [MemoryReservation; N] {
        let pool = budget.environment(None).unwrap().memory_pool.clone();
        [(); N].map(|()| MemoryConsumer::new("a test").with_can_spill(can_spill).register(&pool))
    }

    fn fill(reservations: &[&MemoryReservation]) {
        while reservations.iter().filter(|reservation| reservation.try_grow(MIB).is_ok()).count() > 0 {}
    }

    #[test]
    fn six_times_the_operators_do_not_get_six_times_the_memory() {
        let budget = Budget::new(LIMIT as u64, 2);
        let (wide, narrow) = (query::<12>(&budget, true), query::<2>(&budget, true));
        fill(&wide.each_ref());
        assert_eq!(wide.iter().map(MemoryReservation::size).sum::<usize>() / MIB, 799);

        // Each operator keeps growing, and spills when it is refused.
        let mut held = [0, 0];
        for _ in 0..5000 {
            wide.iter().chain(&narrow).filter(|it| it.try_grow(MIB).is_err()).for_each(|it| _ = it.free());
            for (total, operators) in held.iter_mut().zip([&wide[..], &narrow[..]]) {
                *total += operators.iter().map(MemoryReservation::size).sum::<usize>();
            }
        }
        assert!(held[0] < held[1] * 3, "{held:?}");
    }

    #[test]
    fn a_small_query_runs_while_a_large_one_holds_everything() {
        let budget = Budget::new(LIMIT as u64, 2);
        let [large] = query(&budget, false);
        fill(&[&large]);
        assert_eq!(large.size(), LIMIT);
        for can_spill in [false, true] {
            let [small] = query(&budget, can_spill);
            fill(&[&small]);
            assert_eq!(small.size(), MAX_SMALL_QUERY_BYTES);
        }
        drop(large);
        assert_eq!(budget.used.load(Relaxed), 0);
    }

    #[test]
    fn small_queries_overdraw_by_a_bounded_amount() {
        let budget = Budget::new(LIMIT as u64, 2);
        let queries: Vec<_> = (0..100).flat_map(|_| query::<1>(&budget, false)).collect();
        fill(&queries.iter().collect::<Vec<_>>());
        assert_eq!(budget.used.load(Relaxed), LIMIT + 2 * MAX_SMALL_QUERY_BYTES);
    }
}
