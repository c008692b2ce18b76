//! Finds and lists the functions in the table.

use itertools::Itertools;
use owlake_base::{Error, did_you_mean, error};

use super::{FAMILIES, Function, Overload};
use crate::FunctionKind;
use crate::redshift;

/// Athena's families of functions that we lack, with their names. A name that ends in `_` is a prefix.
pub(super) const UNSUPPORTED: &[(&str, &str)] = &[
    (
        "Geospatial",
        "st_ bing_tile bing_tile_ bing_tiles_ geometry_ convex_hull_agg simplify_geometry great_circle_distance \
         line_locate_point line_interpolate_point line_interpolate_points to_geometry to_spherical_geography \
         to_encoded_polyline from_encoded_polyline to_geojson_geometry from_geojson_geometry spatial_partitioning \
         spatial_partitions",
    ),
    ("Machine learning", "learn_ classify regress features evaluate_classifier_predictions"),
    ("Color", "bar color render rgb"),
];

/// A row of `SHOW FUNCTIONS`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FunctionSignature {
    pub name: &'static str,
    pub return_type: &'static str,
    pub argument_types: &'static str,
    pub kind: FunctionKind,
    pub is_deterministic: bool,
    pub description: &'static str,
}

/// The name is in lower case.
pub fn function_kind(name: &str) -> Option<FunctionKind> {
    overloads(name).next().map(|(_, overload)| overload.kind())
}

/// Every name and alias, sorted.
pub fn function_names() -> Vec<&'static str> {
    listed_functions().flat_map(Function::names).sorted().dedup().collect()
}

/// Every signature under every name and alias, sorted by name.
pub fn signatures() -> Vec<FunctionSignature> {
    let all = listed_functions().flat_map(|function| function.names().flat_map(|name| function.signatures(name)));
    all.sorted_by_key(|signature| signature.name).collect()
}

/// The overloads that `name` may mean, each with its function's main name.
pub(super) fn overloads(name: &str) -> impl Iterator<Item = (&'static str, &'static Overload)> {
    let families = if name.starts_with(redshift::PREFIX) { redshift::FAMILIES } else { FAMILIES };
    (families.iter().flat_map(|(_, functions)| *functions))
        .filter(move |function| function.names().any(|known| known == name))
        .flat_map(|function| function.overloads.iter().map(|overload| (function.name, overload)))
}

pub(super) fn unknown_function(name: &str) -> Error {
    let matches = |known: &str| name == known || (known.ends_with('_') && name.starts_with(known));
    if let Some((family, _)) = UNSUPPORTED.iter().find(|(_, names)| names.split(' ').any(matches)) {
        return error!(NotSupported, "{family} functions such as {name} are not supported");
    }
    let names = listed_functions().flat_map(Function::names);
    error!(FunctionNotFound, "Function '{name}' not registered").with_hint(did_you_mean(name, names))
}

/// The bracketed parameters, and the return type.
pub(super) fn split_signature(text: &str) -> (&str, &str) {
    text.split_once(" -> ").unwrap_or((text, ""))
}

/// A name that starts with `$` stands for syntax, and is called only by the parser.
fn listed_functions() -> impl Iterator<Item = &'static Function> {
    functions().filter(|function| !function.name.starts_with('$'))
}

fn functions() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().flat_map(|(_, functions)| *functions)
}

impl Function {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    fn signatures(&self, name: &'static str) -> impl Iterator<Item = FunctionSignature> {
        self.overloads.iter().flat_map(move |overload| {
            overload.signature_texts().map(split_signature).map(move |(parameters, return_type)| FunctionSignature {
                name,
                return_type,
                argument_types: parameters.get(1..parameters.len() - 1).unwrap_or_default(),
                kind: overload.kind(),
                is_deterministic: !overload.is_volatile,
                description: self.description,
            })
        })
    }
}
