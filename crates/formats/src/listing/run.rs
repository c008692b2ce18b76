//! Folders that are listed together, and how far each has got.

use std::sync::Arc;

use owlake_catalog::is_hidden;
use owlake_storage::{ListRequest, Location};

use super::page_cache::Page;
use super::{ListedFile, MAX_CONCURRENT_LISTS};
use crate::partitions::ScanPartition;

/// A little short of a page, since it takes a key past the last folder to show that the folder is complete.
const MAX_PLANNED_FILES: u64 = 990;
/// Passing over more keys than this takes S3 longer than a request of its own would.
const MAX_SKIPPED_FILES: u64 = 300;
/// A listing this short takes no longer than a shorter one.
const MIN_REQUESTED_FILES: usize = 100;

pub(super) struct Run {
    /// Sorted by folder, all in one bucket; on disk there is just one.
    cursors: Vec<Cursor>,
    /// How many keys the next request asks for. S3 takes longer over more.
    max_files: usize,
    pace: Pace,
}

#[derive(Clone)]
struct Cursor {
    partition: usize,
    folder: Location,
    /// All files up to here have been handed on.
    after: Location,
}

/// What is known of how many folders a page completes.
#[derive(Clone, Copy)]
enum Pace {
    Unmeasured,
    /// A full page was asked of a run that had this many folders.
    Measuring(usize),
    Divided,
}

impl Run {
    /// Groups folders so that, going by the catalog's file counts, each group takes one request.
    pub fn plan(partitions: &[Arc<ScanPartition>]) -> Vec<Self> {
        let mut runs = Vec::new();
        let mut start = 0;
        while let Some(first) = partitions.get(start) {
            let span = |last: &ScanPartition| last.files_through().saturating_sub(first.files_before);
            let is_near = |pair: &&[Arc<ScanPartition>]| {
                let (last, next) = (&pair[0], &pair[1]);
                next.folder.bucket().is_some_and(|bucket| first.folder.bucket() == Some(bucket))
                    && next.files_before.saturating_sub(last.files_through()) <= MAX_SKIPPED_FILES
                    && span(next) <= MAX_PLANNED_FILES
            };
            let end = start + 1 + partitions[start..].windows(2).take_while(is_near).count();
            let members = &partitions[start..end];
            let is_predictable = members.len() > 1 && members.iter().all(|member| member.files.is_some());
            let expected = if is_predictable { span(&partitions[end - 1]) as usize } else { ListRequest::MAX_FILES };
            let cursor = |partition: usize| {
                let folder = &partitions[partition].folder;
                Cursor { partition, folder: folder.clone(), after: folder.clone() }
            };
            runs.push(Self {
                cursors: (start..end).map(cursor).collect(),
                max_files: (expected + expected / 8).clamp(MIN_REQUESTED_FILES, ListRequest::MAX_FILES),
                pace: Pace::Unmeasured,
            });
            start = end;
        }
        runs
    }

    pub fn is_shared(&self) -> bool {
        self.cursors.len() > 1
    }

    /// The first folder that is still incomplete, and the request that would continue from there.
    pub fn next_request(&self) -> (&Location, ListRequest) {
        let (first, last) = (&self.cursors[0], &self.cursors[self.cursors.len() - 1]);
        let prefix = first.folder.common_prefix(&last.folder).unwrap_or_else(|| first.folder.clone());
        (&first.folder, ListRequest { prefix, after: first.after.clone(), max_files: self.max_files })
    }

    /// If the catalog's counts prove too low, later requests ask for all that they can get.
    pub fn note_request_sent(&mut self) {
        if self.max_files == ListRequest::MAX_FILES && !matches!(self.pace, Pace::Divided) {
            self.pace = Pace::Measuring(self.cursors.len());
        }
        self.max_files = ListRequest::MAX_FILES;
    }

    /// Hands on the page's data files, and forgets the folders that it completes.
    pub fn take_files(&mut self, page: &Page) -> Vec<ListedFile> {
        let mut files = Vec::new();
        self.cursors.retain_mut(|cursor| {
            if !page.continues(&cursor.folder, &cursor.after) {
                return true;
            }
            for stored in &page.files[page.files.partition_point(|file| file.location <= cursor.after)..] {
                match stored.location.relative_to(&cursor.folder) {
                    None => break,
                    Some(path) if stored.size == 0 || is_hidden(path) => {}
                    Some(_) => files.push(ListedFile { partition: cursor.partition, stored: stored.clone() }),
                }
            }
            let end_inside = page.end.as_ref().filter(|end| end.relative_to(&cursor.folder).is_some());
            end_inside.inspect(|end| cursor.after = (*end).clone()).is_some()
        });
        files
    }

    /// What is left to list. A run that proves to need many pages is divided, once, to be listed in parallel.
    pub fn into_remaining(self) -> Vec<Self> {
        if let Pace::Measuring(before) = self.pace {
            // Each part ends in a page that is half empty, so it should be at least two long.
            let two_pages = 2 * (before - self.cursors.len()).max(1);
            if self.cursors.len() > two_pages {
                let length = two_pages.max(self.cursors.len().div_ceil(MAX_CONCURRENT_LISTS));
                return self.divide(length);
            }
        }
        if self.cursors.is_empty() { vec![] } else { vec![self] }
    }

    pub fn into_single_folders(self) -> Vec<Self> {
        self.divide(1)
    }

    fn divide(self, length: usize) -> Vec<Self> {
        let part = |cursors: &[Cursor]| Self {
            cursors: cursors.to_vec(),
            max_files: ListRequest::MAX_FILES,
            pace: Pace::Divided,
        };
        self.cursors.chunks(length).map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use owlake_storage::StoredFile;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn location(key: &str) -> Location {
        Location::parse(&format!("s3://lake/{key}")).unwrap()
    }

    /// Every partition of a table, from each one's folder and the number of files that the catalog has for it.
    fn partitions(folders: impl IntoIterator<Item = (String, Option<u64>)>) -> Vec<Arc<ScanPartition>> {
        let mut files_before = 0;
        let place = |(folder, files): (String, Option<u64>)| {
            let partition = ScanPartition { files, files_before, ..ScanPartition::at(location(&folder)) };
            files_before = partition.files_through();
            Arc::new(partition)
        };
        folders.into_iter().sorted().map(place).collect()
    }

    /// Lists from a store that returns at most `page_size` keys at once. Gives the files found and the requests made.
    fn list(partitions: &[Arc<ScanPartition>], keys: &[Location], page_size: usize) -> (Vec<(usize, Location)>, usize) {
        let (mut runs, mut found, mut requests) = (Run::plan(partitions), vec![], 0);
        while let Some(mut run) = runs.pop() {
            let (_, request) = run.next_request();
            run.note_request_sent();
            requests += 1;
            let later = &keys[keys.partition_point(|key| *key <= request.after)..];
            let mut matching = later.iter().take_while(|key| key.relative_to(&request.prefix).is_some()).cloned();
            let describe = |location| StoredFile { location, size: 1, modified: Default::default(), version: None };
            let files = matching.by_ref().take(request.max_files.min(page_size)).map(describe).collect_vec();
            let end = matching.next().and(files.last()).map(|last| last.location.clone());
            let taken = run.take_files(&Page { request, files, end });
            found.extend(taken.into_iter().map(|file| (file.partition, file.stored.location)));
            runs.extend(run.into_remaining());
        }
        (found.into_iter().sorted().collect(), requests)
    }

    #[test]
    fn finds_what_listing_each_folder_would() {
        for seed in 0..500 {
            let mut random = StdRng::seed_from_u64(seed);
            // These names sort on both sides of the slash, and make folders nest and repeat.
            let path = |random: &mut StdRng, depth: usize| {
                let names = ["a", "a-", "a0", "b", "é", "è", "_b"];
                (0..random.random_range(1..=depth)).map(|_| names[random.random_range(0..names.len())]).join("/")
            };
            let keys = (0..60).map(|_| location(&path(&mut random, 4))).sorted().dedup().collect_vec();
            let count = random.random_range(1..12);
            let folder = |_| (path(&mut random, 2) + "/", random.random_bool(0.7).then(|| random.random_range(0..600)));
            let partitions = partitions((0..count).map(folder).collect_vec());

            let is_in = |key: &Location, index: usize| {
                key.relative_to(&partitions[index].folder).is_some_and(|path| !is_hidden(path))
            };
            let expected = (0..count).cartesian_product(keys.clone()).filter(|(index, key)| is_in(key, *index));
            assert_eq!(list(&partitions, &keys, random.random_range(1..20)).0, expected.collect_vec(), "seed {seed}");
        }
    }

    #[test]
    fn spends_about_one_request_for_each_page_that_is_wanted() {
        let folder = |day: usize| format!("t/day={day:04}/");
        let requests = |files_each: usize, is_counted: bool, is_wanted: fn(usize) -> bool| {
            let files = (0..5000).cartesian_product(0..files_each);
            let keys = files.map(|(day, file)| location(&format!("{}{file}", folder(day)))).sorted().collect_vec();
            let all = partitions((0..5000).map(|day| (folder(day), is_counted.then_some(files_each as u64))));
            let wanted = all.into_iter().enumerate().filter(|(day, _)| is_wanted(*day)).map(|(_, partition)| partition);
            list(&wanted.collect_vec(), &keys, ListRequest::MAX_FILES).1
        };
        assert_eq!(requests(1, true, |day| (700..1500).contains(&day)), 1);
        assert_eq!(requests(1, true, |day| day == 3 || day == 200 || day == 600), 2);
        assert_eq!(requests(1, true, |day| day % 7 == 0), 6);
        assert_eq!(requests(10, true, |day| day < 990), 10);
        // Without counts the first page shows the pace, and the rest is divided.
        assert_eq!(requests(10, false, |day| day < 990), 10);
    }
}
