//! Checks the whole table, and generates the manual's function reference from it.

use std::fmt::Write;

use itertools::Itertools;

use super::lookup::{UNSUPPORTED, split_signature};
use super::signature::Signature;
use super::{FAMILIES, Function, signatures};
use crate::{function_kind, redshift};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");

const INTRODUCTION: &str = "\
# Functions

<!-- Generated from the signature table. To rewrite it: OWLAKE_UPDATE_DOCS=1 cargo test --workspace --lib reference -->

These are the functions of Athena engine version 3. `SHOW FUNCTIONS` lists the same signatures.

In a signature, a capital letter stands for any one type, and `function(A, R)` for a lambda from `A` to `R`.
A parameter marked `?` may be left out, and one marked `...` may be repeated. Arguments are widened to fit, so
`bigint` takes every integer type. Unless a description says otherwise, a scalar function gives NULL for a NULL argument.
";

const REDSHIFT_INTRODUCTION: &str = "\
# Functions in Redshift's dialect

<!-- Generated from the signature table. To rewrite it: OWLAKE_UPDATE_DOCS=1 cargo test --workspace --lib reference -->

Signatures are written as for [Athena's functions](functions.md), with `json` for SUPER. Arguments are converted as
Redshift converts them: text to a date, a number to text.

These are part of the grammar: `coalesce`, `nvl`, `isnull`, `nvl2`, `nullif`, `decode`, `convert`, `try_cast`, `median`,
`percentile_cont`, `percentile_disc`, `ratio_to_report`, `grouping`, and in FROM `generate_series` and
`pg_get_late_binding_view_cols`. So are the catalog's functions that psql calls, such as `pg_get_userbyid`.
";

#[test]
fn the_pages_are_current() {
    for (name, page) in [("functions.md", page()), ("redshift-functions.md", redshift_page())] {
        let path = format!("{DOCS}/{name}");
        if std::env::var_os("OWLAKE_UPDATE_DOCS").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == page, "run this test with OWLAKE_UPDATE_DOCS=1");
    }
}

#[test]
fn every_signature_parses() {
    let functions = FAMILIES.iter().chain(redshift::FAMILIES).flat_map(|(_, functions)| *functions);
    let overloads = functions.flat_map(|function| function.overloads);
    for text in overloads.flat_map(|overload| overload.signature_texts()) {
        assert!(Signature::parse(text).is_ok() && !split_signature(text).1.is_empty(), "{text}");
    }
}

#[test]
fn each_name_is_of_one_kind() {
    for signature in signatures() {
        let kind = function_kind(signature.name);
        assert!(kind.is_none_or(|kind| kind == signature.kind), "{signature:?}");
    }
}

fn page() -> String {
    let mut page = INTRODUCTION.to_owned() + &sections(FAMILIES);
    page.push_str("\n## Not supported\n\nThese fail with `NOT_SUPPORTED`.\n\n");
    for (family, names) in UNSUPPORTED {
        let names = names.split(' ').map(|name| format!("`{name}{}`", if name.ends_with('_') { "*" } else { "" }));
        writeln!(page, "- {family}: {}", names.format(", ")).unwrap();
    }
    page
}

fn redshift_page() -> String {
    let shared = redshift::shared_names().map(|(name, _)| format!("`{name}`")).join(", ");
    let sections = sections(redshift::FAMILIES).replace(&format!("`{}", redshift::PREFIX), "`");
    format!(
        "{REDSHIFT_INTRODUCTION}{sections}\n## As in Athena\n\nBut `avg` of exact numbers keeps their scale.\n\n{shared}\n"
    )
}

/// A name with a dollar sign is for the analyzer alone.
fn sections(families: &[(&str, &[Function])]) -> String {
    let mut text = String::new();
    for (title, families) in
        &families.iter().sorted_by_key(|(title, _)| title.to_lowercase()).chunk_by(|family| family.0)
    {
        write!(text, "\n## {title}\n\n| Function | Signatures | Description |\n|---|---|---|\n").unwrap();
        let functions = families.flat_map(|(_, functions)| *functions).filter(|function| !function.name.contains('$'));
        text.extend(functions.sorted_by_key(|function| function.name).map(table_row));
    }
    text
}

fn table_row(function: &Function) -> String {
    let names = function.names().map(|name| format!("`{name}`")).join(", ");
    let texts = function.overloads.iter().flat_map(|overload| overload.signature_texts());
    let signatures = texts.map(|text| format!("`{text}`")).join("<br>");
    format!("| {names} | {signatures} | {} |\n", function.description.replace('|', "\\|"))
}
