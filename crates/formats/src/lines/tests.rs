use bytes::Bytes;
use owlake_base::ErrorCode;
use owlake_catalog::{HiveColumn, StoredCatalog, Table};
use owlake_storage::{Location, Storage, StoredFile};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::records::{Next, Records};
use super::*;
use crate::compression::Decompressor;
use crate::compression::tests::{CODECS, compress};
use crate::losses::LinePlace;
use crate::reader::{FileSource, Sharing};
use crate::{LakeTable, ScanContext};

type NumberedRecords = Vec<(u64, Vec<u8>)>;

fn plain_layout(framing: Framing) -> Layout {
    Layout { framing, header_lines: 0, footer_lines: 0, header: None, codec: None, insists_on_codec: false }
}

/// Feeds the input in pieces of `piece` bytes.
fn drain(records: &mut Records, input: &[u8], piece: usize) -> Result<NumberedRecords> {
    let (mut pieces, mut found) = (input.chunks(piece), Vec::new());
    loop {
        match records.next()? {
            Next::Record { text, line } => found.push((line, text.to_vec())),
            Next::NeedsInput => records.supply(pieces.next().map(Bytes::copy_from_slice)),
            Next::End => return Ok(found),
        }
    }
}

fn whole(layout: &Layout, codec: Option<Codec>, file: &[u8], piece: usize) -> Result<NumberedRecords> {
    drain(&mut Records::new(Decompressor::new(codec), layout, true), file, piece)
}

fn in_splits(codec: Option<Codec>, file: &[u8], split_bytes: usize, piece: usize) -> Result<NumberedRecords> {
    let (mut found, mut earlier_lines) = (Vec::new(), 0);
    for start in (0..file.len()).step_by(split_bytes) {
        let split = start as u64..file.len().min(start + split_bytes) as u64;
        let decompressor = Decompressor::for_split(codec, split, file.len() as u64);
        let mut records = Records::new(decompressor, &plain_layout(Framing::Lines), start == 0);
        let own = drain(&mut records, &file[start..], piece)?;
        found.extend(own.into_iter().map(|(line, text)| (earlier_lines + line, text)));
        earlier_lines += records.line() - 1;
    }
    Ok(found)
}

fn numbered_lines(text: &str) -> NumberedRecords {
    (1..).zip(text.replace("\r\n", "\n").replace('\r', "\n").lines().map(Vec::from)).collect()
}

fn random_text(random: &mut StdRng, pieces: &[&str], count: usize) -> String {
    (0..count).map(|_| *pieces.choose(random).unwrap()).collect()
}

#[test]
fn any_split_point_gives_the_same_numbered_lines() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..60 {
        let text = random_text(&mut random, &["a", "bcdefg", "\n", "\r", "\r\n"], 12);
        let file = format!("{}{text}", ["", "\u{feff}"].choose(&mut random).unwrap());
        for split_bytes in 3..=file.len() {
            let found = in_splits(None, file.as_bytes(), split_bytes, random.random_range(1..9)).unwrap();
            assert_eq!(found, numbered_lines(&text), "{file:?} in splits of {split_bytes}");
        }
    }
}

#[test]
fn any_split_point_in_bzip2_gives_the_same_numbered_lines() {
    let mut random = StdRng::seed_from_u64(2);
    // The short streams have a block each, or none. The long one has three, which start in the middle of bytes.
    for (counts, split_sizes) in [(&[9, 0, 30, 1, 1, 20][..], 1..90), (&[5, 50_000, 5], 3000..3002)] {
        let parts: Vec<_> = counts
            .iter()
            .map(|count| random_text(&mut random, &["abcdefgh", "ijklmnop", "\n", "\r"], *count))
            .collect();
        let file: Vec<u8> = parts.iter().flat_map(|part| compress(Codec::Bzip2, part.as_bytes())).collect();
        for split_bytes in split_sizes {
            let found = in_splits(Some(Codec::Bzip2), &file, split_bytes, random.random_range(1..200)).unwrap();
            assert!(found == numbered_lines(&parts.concat()), "splits of {split_bytes}");
        }
        let cut_short = in_splits(Some(Codec::Bzip2), &file[..file.len() - 3], file.len() / 2, 100);
        assert_eq!(cut_short.unwrap_err().code, ErrorCode::HiveCursorError);
    }
}

#[test]
fn records_are_the_same_however_the_input_arrives() {
    let elements = |is_cloudtrail| plain_layout(Framing::JsonElements(JsonElements::new(is_cloudtrail)));
    type NumberedLines<'a> = &'a [(u64, &'a str)];
    let cases: [(Layout, &str, NumberedLines); 4] = [
        (
            Layout { header_lines: 1, footer_lines: 2, ..plain_layout(Framing::Lines) },
            "h\na\r\nb\nf\ng",
            &[(2, "a"), (3, "b")],
        ),
        (
            plain_layout(Framing::QuotedLines(*b",\"\"")),
            "\"a\"\"\n\",\"\n\"\r\n5\" pipe\n\"\"",
            &[(1, "\"a\"\"\n\",\"\n\""), (4, "5\" pipe"), (5, "\"\"")],
        ),
        (
            elements(true),
            "{\"x\":[\"Records\"],\"n\":12,\"Records\" : [{\"a\":\"]\\\"}\"},\n{}],\"y\":{}}\n{\"Records\":[]}",
            &[(1, "{\"a\":\"]\\\"}\"}"), (2, "{}")],
        ),
        (elements(false), "[{\"a\":[1]},\nnull] {\n}", &[(1, "{\"a\":[1]}"), (2, "null"), (2, "{\n}")]),
    ];
    for (layout, text, expected) in cases {
        let expected: NumberedRecords = expected.iter().map(|(line, record)| (*line, Vec::from(*record))).collect();
        for piece in 1..=text.len() {
            assert_eq!(whole(&layout, None, text.as_bytes(), piece).unwrap(), expected, "in pieces of {piece}");
        }
    }
}

#[test]
fn a_long_line_of_json_objects_is_not_held_whole() {
    let text = r#"{"a":"}{\""}"#.repeat(40_000);
    let records = whole(&plain_layout(Framing::JsonLines), None, text.as_bytes(), 1 << 20).unwrap();
    assert!(records.iter().all(|(line, record)| *line == 1 && record.len() % 12 == 0 && record.len() <= 128 << 10));
    assert!(records.into_iter().flat_map(|(_, record)| record).eq(text.bytes()));
}

const SCALAR_COLUMNS: &[&str] = &["int", "varchar(4)", "date", "timestamp", "decimal(5,2)", "double", "binary"];
const NESTED_COLUMNS: &[&str] = &["map<int,array<boolean>>", "struct<c0:char(2),c1:array<struct<c0:bigint>>>"];
const JSON: &str = concat!(
    r#"{"c0":-1,"c1":{"é\ud83e\udd89\n":[1.5e3,null]},"c2":"2024-02-29","c3":"2024-03-01 10:20:30.5","c4":1.25,"#,
    r#""c5":2,"c6":"aGk=","c7":{"1":[true]},"c8":{"c0":"x","c1":[{"c0":1}]}}{"c1":"a"}"#
);
const FIELDS: &str =
    "-1,\"a\\\"\"\"b\",2024-02-29,2024-03-01T10:20:30.5+01:00,1.25,2e1,aGk=,1\x03true\x04\\N\x022,x\x021\r\n";

/// Whatever a damaged file holds, it gives rows or one of the errors about files. OWLAKE_FUZZ_ROUNDS lengthens the run.
#[test]
fn damaged_files_never_panic() {
    const OPENX: &str = "org.openx.data.jsonserde.JsonSerDe";
    const CSV: &str = "org.apache.hadoop.hive.serde2.OpenCSVSerde";
    type Properties<'a> = &'a [(&'a str, &'a str)];
    let cases: [(&str, Properties, String); 7] = [
        (StoredAs::TextFile.serde(), &[("field.delim", ","), ("escape.delim", "\\")], FIELDS.repeat(2)),
        (CSV, &[], FIELDS.repeat(2)),
        (CSV, &[("wholeFile", "true"), ("escapeChar", "")], "1,\"a\"\"\nb\",19000,1709288430123\n".repeat(3)),
        ("org.apache.hadoop.hive.serde2.RegexSerDe", &[("input.regex", &"([^,]*),?".repeat(9))], FIELDS.to_owned()),
        (OPENX, &[("ignore.malformed.json", "true")], format!("{JSON}\n[0x1f;'a',,1709288430.5] /* */ {{c1=>[a,]}}")),
        (OPENX, &[("strip.outer.array", "true")], format!("[{JSON}]")),
        ("com.amazon.emr.hive.serde.CloudTrailSerde", &[], format!(r#"{{"n":1,"Records":[{JSON}]}}"#)),
    ];
    let rounds = std::env::var("OWLAKE_FUZZ_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap());
    let (home, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(3));
    let scans = ScanContext::new(
        Storage::new().metered(),
        Arc::new(StoredCatalog::open(home.path()).unwrap()),
        Default::default(),
    );
    let location = Location::parse("/table/file").unwrap();
    let stored = StoredFile { location, size: 0, modified: Default::default(), version: None };
    let source = FileSource { scans: scans.clone(), counters: Arc::default(), sharing: Sharing::Planning };
    let file = ScanFile::new(stored, Arc::new(source));

    for (serde, properties, text) in cases {
        let reader = reader_for(serde, properties, &scans);
        let read = |codec, bytes: &[u8]| {
            let mut decoder = reader.format.decoder();
            for (line, record) in whole(&reader.layout, codec, bytes, 50)? {
                decoder.push_line(&record, line)?;
            }
            decoder.finish(&LinePlace::whole(&file))
        };
        assert!(read(None, text.as_bytes()).unwrap().num_rows() > 0, "{serde}");
        let compressed = CODECS.map(|codec| (Some(codec), compress(codec, text.as_bytes())));
        for round in 0..rounds {
            let plain = (None, text.clone().into_bytes());
            let (codec, mut bytes) =
                if round % 4 == 0 { compressed.choose(&mut random).unwrap().clone() } else { plain };
            (0..random.random_range(1..4)).for_each(|_| damage(&mut bytes, &mut random));
            let failure = read(codec, &bytes).err();
            assert!(failure.is_none_or(|cause| cause.code.to_string().starts_with("HIVE_")), "{serde}: {bytes:?}");
            if codec == Some(Codec::Bzip2) {
                _ = in_splits(codec, &bytes, 60, 50);
            }
        }
    }
}

fn reader_for(serde: &str, properties: &[(&str, &str)], scans: &Arc<ScanContext>) -> LineReader {
    let mut storage =
        StorageDescriptor { serde: serde.into(), location: "/table".into(), ..StoredAs::TextFile.descriptor() };
    if serde.contains("CloudTrail") {
        storage.input_format = CLOUDTRAIL_INPUT_FORMAT.into();
    }
    let properties = properties.iter().chain(&[("use.null.for.invalid.data", "true")]);
    storage.serde_parameters = properties.map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let kind = serde_of(&storage).unwrap();
    let nested = NESTED_COLUMNS.iter().filter(|_| !matches!(kind, Serde::Csv | Serde::Regex));
    let column = |(index, ty): (usize, &&str)| HiveColumn {
        name: format!("c{index}"),
        hive_type: ty.to_string(),
        ..HiveColumn::default()
    };
    storage.columns = SCALAR_COLUMNS.iter().chain(nested).enumerate().map(column).collect();
    let table = LakeTable::new(Table { storage: storage.clone(), ..Table::default() }, scans.clone()).unwrap();
    let request = ReadRequest::new(&table, &Vec::from_iter(0..storage.columns.len()), 100);
    LineReader::new(kind, &storage, &Arc::new(request)).unwrap()
}

fn damage(bytes: &mut Vec<u8>, random: &mut StdRng) {
    let start = random.random_range(0..=bytes.len());
    let end = bytes.len().min(start + random.random_range(0..4));
    let replacement = match random.random_range(0..8) {
        0 => return bytes.truncate(start),
        1 => b"999999999".to_vec(),
        2 => bytes[random.random_range(0..=start)..start].to_vec(),
        3 | 4 => vec![random.random()],
        _ => vec![*b"\"'\\{}[],:;-.eu/*#\n\r\x02\x03 0".choose(random).unwrap()],
    };
    bytes.splice(start..end, replacement);
}
