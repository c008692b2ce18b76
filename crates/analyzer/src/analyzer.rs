use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet};

use owlake_base::{Dialect, Result, Type, bail};
use owlake_functions::{Argument, Context, Typed};
use owlake_syntax::ast;

use crate::Resolver;
use crate::plan::Variables;

/// Levels of one expression. Chains of AND and of OR count as one.
const MAX_EXPRESSION_DEPTH: usize = 1_000;

/// What lasts for a whole statement. Its methods are spread over `relations`, a file for each clause.
pub(crate) struct Analyzer<'a> {
    pub resolver: &'a dyn Resolver,
    pub context: &'a Context,
    pub variables: Variables,
    pub parameters: &'a [ast::Expr],
    pub parameters_used: Cell<usize>,
    /// Whether only the result's columns are wanted, so that parameters need no values.
    pub is_describing: bool,
    /// By their numbers, what such parameters were converted to.
    pub parameter_types: RefCell<BTreeMap<usize, Type>>,
    /// The columns that are known to have no trailing blanks.
    pub trimmed: RefCell<HashSet<String>>,
    pub alias_expansions: Cell<usize>,
    /// That of the statement, or of the view being expanded.
    dialect: Cell<Dialect>,
    depth: Cell<usize>,
}

impl<'a> Analyzer<'a> {
    pub fn new(resolver: &'a dyn Resolver, context: &'a Context, parameters: &'a [ast::Expr]) -> Self {
        Self {
            resolver,
            context,
            variables: Variables::default(),
            parameters,
            parameters_used: Cell::new(0),
            is_describing: resolver.is_describing(),
            parameter_types: RefCell::default(),
            trimmed: RefCell::default(),
            alias_expansions: Cell::new(0),
            dialect: Cell::new(context.dialect),
            depth: Cell::new(0),
        }
    }

    pub fn is_redshift(&self) -> bool {
        self.dialect.get() == Dialect::Redshift
    }

    pub fn in_dialect<T>(&self, dialect: Dialect, work: impl FnOnce() -> T) -> T {
        let outer = self.dialect.replace(dialect);
        let result = work();
        self.dialect.set(outer);
        result
    }

    /// Runs `work`, which builds `levels` more levels of an expression.
    pub fn deeper<T>(&self, levels: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.depth.get();
        if depth + levels > MAX_EXPRESSION_DEPTH {
            bail!(QueryTextTooLarge, "An expression is more than {MAX_EXPRESSION_DEPTH} operators deep");
        }
        self.depth.set(depth + levels);
        let result = work();
        self.depth.set(depth);
        result
    }

    pub fn call(&self, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        owlake_functions::call(self.context, name, arguments.into_iter().map(Argument::Value).collect())
    }
}
