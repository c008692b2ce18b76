//! GetPartitions.

use itertools::Itertools;
use owlake_catalog::{Catalog, Partition};

use super::expression::Condition;
use super::named_table;
use super::shapes::describe_partition as describe;
use crate::server::wire::{Fault, Input, Paging, Reply};

const MAX_PAGE: u32 = 1000;
const MAX_SEGMENTS: u32 = 10;

pub(super) async fn list(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = named_table(catalog, &mut input).await?;
    let expression = input.optional_text("Expression", 0..=2048)?.unwrap_or_default();
    let condition = Condition::parse(&expression, &table.partition_keys)?;
    let (segment, segments) = segment(input.optional("Segment")?)?;
    let subject = format!("{} {expression}", table.qualified_name());
    let paging = Paging::<Vec<String>>::read(&mut input, subject, MAX_PAGE)?;
    let is_wanted = |partition: &Partition| {
        crc32fast::hash(partition.values.join("/").as_bytes()) % segments == segment
            && condition.holds(&partition.values)
    };
    let keyed = |partition: Partition| (partition.values.clone(), partition);

    let filter = condition.index_filter();
    let page = if filter.conditions.is_empty() {
        let (mut found, mut after) = (Vec::new(), paging.after.clone());
        while found.len() <= paging.size as usize {
            let read = catalog.partition_page(&table, after, MAX_PAGE + 1).await?;
            let Some(last) = read.last() else { break };
            after = Some(last.values.clone());
            found.extend(read.into_iter().filter(is_wanted).map(keyed));
        }
        paging.cut(found)
    } else {
        let found = catalog.partitions(&table, &filter).await?.into_iter().filter(is_wanted);
        paging.select(found.sorted_by(|a, b| a.values.cmp(&b.values)).map(keyed))
    };
    let with_columns = !input.or_default::<bool>("ExcludeColumnSchema")?;
    Ok(page.reply("Partitions", |partition| describe(&table, partition, with_columns)))
}

fn segment(given: Option<Input>) -> Result<(u32, u32), Fault> {
    let Some(mut given) = given else { return Ok((0, 1)) };
    match (given.required("SegmentNumber")?, given.required("TotalSegments")?) {
        (number, total @ ..=MAX_SEGMENTS) if number < total => Ok((number, total)),
        _ => Err(Fault::invalid(format!("SegmentNumber must be below TotalSegments, which is at most {MAX_SEGMENTS}"))),
    }
}
