//! What names mean at a place in a query.

use std::iter::successors;
use std::rc::Rc;

use owlake_syntax::ast::Ident;

use crate::plan::{Plan, Variable};
use crate::redshift::Aliases;

/// A plan, and the names by which SQL reaches its columns.
#[derive(Clone)]
pub(crate) struct Relation {
    pub plan: Plan,
    pub fields: Vec<Field>,
}

#[derive(Clone)]
pub(crate) struct Field {
    /// What may stand before the name, in lower case: catalog, database and table, or just an alias.
    pub qualifier: Rc<[String]>,
    /// As written, since results keep its case.
    pub name: Option<String>,
    pub variable: Variable,
    pub hidden: bool,
    pub needs_qualifier: bool,
}

impl Field {
    pub fn new(name: Option<String>, variable: Variable) -> Self {
        Self { qualifier: Rc::new([]), name, variable, hidden: false, needs_qualifier: false }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|own| same_name(own, name))
    }

    pub fn is_under(&self, qualifier: &[&Ident]) -> bool {
        (usize::from(self.needs_qualifier)..=self.qualifier.len()).contains(&qualifier.len())
            && qualifier.iter().rev().zip(self.qualifier.iter().rev()).all(|(given, own)| same_name(&given.value, own))
    }
}

/// Names match in any case, even when quoted.
pub(crate) fn same_name(left: &str, right: &str) -> bool {
    left.eq_ignore_ascii_case(right) || !left.is_ascii() && left.to_lowercase() == right.to_lowercase()
}

#[derive(Clone)]
pub(crate) struct Environment {
    /// For table names without one.
    pub database: Rc<str>,
    /// The views being expanded, outermost first.
    pub views: Rc<[String]>,
    /// Those of the innermost scope's SELECT list, in Redshift.
    pub aliases: Aliases,
    scopes: Option<Rc<Link<Vec<Field>>>>,
    named_queries: Option<Rc<Link<(String, Relation)>>>,
}

struct Link<T> {
    value: T,
    outer: Option<Rc<Link<T>>>,
}

fn innermost_first<T>(link: &Option<Rc<Link<T>>>) -> impl Iterator<Item = &T> {
    successors(link.as_deref(), |link| link.outer.as_deref()).map(|link| &link.value)
}

impl Environment {
    pub fn new(database: &str) -> Self {
        Self {
            database: database.into(),
            views: Rc::new([]),
            aliases: Aliases::default(),
            scopes: None,
            named_queries: None,
        }
    }

    pub fn with_fields(&self, fields: Vec<Field>) -> Self {
        let scopes = Some(Rc::new(Link { value: fields, outer: self.scopes.clone() }));
        Self { scopes, aliases: Aliases::default(), ..self.clone() }
    }

    pub fn with_named_query(&self, name: &str, relation: Relation) -> Self {
        let link = Link { value: (name.to_owned(), relation), outer: self.named_queries.clone() };
        Self { named_queries: Some(Rc::new(link)), ..self.clone() }
    }

    /// Innermost first.
    pub fn scopes(&self) -> impl Iterator<Item = &[Field]> {
        innermost_first(&self.scopes).map(Vec::as_slice)
    }

    pub fn named_queries(&self) -> impl Iterator<Item = &(String, Relation)> {
        innermost_first(&self.named_queries)
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.scopes().flatten().any(|field| field.variable.name == name)
    }
}
