//! Runs the analyzer against the catalog.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono::TimeDelta;
use owlake_analyzer::{AnalyzedQuery, Resolver, SYSTEM_SCHEMA, Shape, Source, SourceColumn};
use owlake_base::{Column, Dialect, Result, bail};
use owlake_catalog::{QualifiedName, Table, table_not_found};
use owlake_formats::{LakeTable, ScanContext, infer};
use owlake_functions::Context;
use owlake_optimizer::Analyzed;
use owlake_syntax::ast;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::redshift::Relation;
use crate::statement::Statement;
use crate::system_tables;

/// Far enough that every field of the time differs.
const MUCH_LATER: TimeDelta = TimeDelta::milliseconds((((400 * 24 + 1) * 60 + 1) * 60 + 1) * 1000 + 1);

/// What each of a query's own names stands for in Redshift's dialect, and whether that is external.
pub(crate) type Bindings = BTreeMap<String, (QualifiedName, bool)>;

impl Statement {
    /// Gives the query's columns too.
    pub(crate) async fn analyze_shaped(
        &self,
        query: &ast::Query,
        parameters: &[ast::Expr],
        shape: Shape<'_>,
    ) -> Result<(Analyzed, Vec<Column>)> {
        let resolver = CatalogResolver::new(self);
        let context = Context { has_read_clock: Arc::default(), ..self.context.clone() };
        let AnalyzedQuery { plan, columns, .. } = resolver.analyze(query, parameters, shape, &context)?;
        let later = context.now.checked_add_signed(MUCH_LATER).filter(|_| context.has_read_clock.load(Relaxed));
        let later = later.and_then(|now| resolver.analyze(query, parameters, shape, &Context { now, ..context }).ok());
        Ok((Analyzed { plan, later: later.map(|later| later.plan) }, columns))
    }

    /// Analyzes the query of a view about to be stored, which must not read the view that it replaces.
    pub(crate) fn analyze_view(&self, query: &ast::Query, view: &Table) -> Result<AnalyzedQuery> {
        CatalogResolver { new_view: Some(view), ..CatalogResolver::new(self) }.analyze(query, &[], &Ok, &self.context)
    }

    pub(crate) fn analyze_bound(
        &self,
        query: &ast::Query,
        parameters: &[ast::Expr],
    ) -> Result<(AnalyzedQuery, Bindings)> {
        let resolver = CatalogResolver::new(self);
        Ok((resolver.analyze(query, parameters, &Ok, &self.context)?, resolver.bindings.into_inner()))
    }
}

struct CatalogResolver<'a> {
    statement: &'a Statement,
    new_view: Option<&'a Table>,
    /// By location, since inferring a table takes requests.
    inferred: Mutex<HashMap<String, LakeTable>>,
    /// By scope and name, since a system view is read whole.
    named: Mutex<HashMap<Vec<String>, (String, Source)>>,
    bindings: Mutex<Bindings>,
}

impl Resolver for CatalogResolver<'_> {
    fn resolve(&self, database: &str, name: &str) -> Result<Source> {
        Handle::current().block_on(self.find(database, name))
    }

    fn resolve_in_schemas(&self, scope: &str, parts: &[String]) -> Result<(String, Source)> {
        let key = [&[scope.to_owned()], parts].concat();
        if let Some(known) = self.named.lock().get(&key) {
            return Ok(known.clone());
        }
        let found = Handle::current().block_on(self.find_in_schemas(scope, parts))?;
        self.named.lock().insert(key, found.clone());
        Ok(found)
    }

    fn is_describing(&self) -> bool {
        self.statement.is_describing
    }

    fn resolve_location(&self, location: &str) -> Result<Source> {
        let (mut known, scans) = (self.inferred.lock(), &self.statement.scans);
        if let Some(table) = known.get(location) {
            return Ok(self.source_of(table.clone()));
        }
        let inferred = Handle::current().block_on(infer(location, scans))?;
        let table = LakeTable::inferred(inferred, location, scans.clone())?;
        known.insert(location.to_owned(), table.clone());
        Ok(self.source_of(table))
    }
}

impl<'a> CatalogResolver<'a> {
    fn new(statement: &'a Statement) -> Self {
        Self {
            statement,
            new_view: None,
            inferred: Mutex::default(),
            named: Mutex::default(),
            bindings: Mutex::default(),
        }
    }

    fn analyze(
        &self,
        query: &ast::Query,
        parameters: &[ast::Expr],
        shape: Shape,
        context: &Context,
    ) -> Result<AnalyzedQuery> {
        // The analyzer learns which tables it needs as it goes, so it waits for the catalog on its own thread.
        tokio::task::block_in_place(|| owlake_analyzer::analyze(query, parameters, shape, self, context))
    }

    async fn find(&self, database: &str, name: &str) -> Result<Source> {
        let Statement { session, .. } = self.statement;
        let catalog = &session.engine.catalog;
        if let Some(table) = catalog.table(database, name).await? {
            return self.stored(table, self.statement.scans.as_role(None));
        }
        if database == "system" && !session.user().is_superuser {
            bail!(PermissionDenied, "Only a superuser may read '{database}.{name}', which has all users' statements");
        }
        if let Some((columns, provider)) =
            system_tables::lookup(database, name, catalog, self.statement.context.now).await?
        {
            self.statement.facts.lock().reads_system_tables = true;
            let columns = columns.into_iter().map(|column| SourceColumn::new(column, false)).collect();
            return Ok(Source::Table { columns, provider });
        }
        // Redshift's schemas can be read by their names too.
        self.statement.facts.lock().reads_tables = true;
        match self.statement.find(Some(database), name).await {
            Ok((name, Relation::Local(_))) => self.statement.local_relation(&name).await,
            Ok((name, Relation::External(table))) => {
                self.stored(table, self.statement.as_role_of(&name.database).await?.scans)
            }
            _ => Err(table_not_found(catalog.as_ref(), database, name).await),
        }
    }

    async fn find_in_schemas(&self, scope: &str, parts: &[String]) -> Result<(String, Source)> {
        let statement = self.statement;
        if let Some(source) = statement.given_source(parts) {
            return Ok((String::new(), source));
        }
        let (name, relation) = statement.find_in_scope(scope, parts).await?;
        if scope == statement.context.database && scope != SYSTEM_SCHEMA {
            self.bindings.lock().insert(parts.join("."), (name.clone(), matches!(relation, Relation::External(_))));
        }
        match relation {
            Relation::System => statement.facts.lock().reads_system_tables = true,
            _ => statement.facts.lock().reads_tables = true,
        }
        let source = match relation {
            Relation::Local(_) => statement.local_relation(&name).await?,
            Relation::External(table) => self.stored(table, statement.as_role_of(&name.database).await?.scans)?,
            Relation::System if name.database == "system" => self.find(&name.database, &name.name).await?,
            Relation::System => system_tables::redshift::source(statement, &name).await?,
        };
        Ok((name.database.rsplit('.').next().unwrap_or_default().to_owned(), source))
    }

    fn stored(&self, table: Arc<Table>, scans: Arc<ScanContext>) -> Result<Source> {
        let Some(view) = table.view.clone() else {
            if table.is_under_lake_formation() {
                self.statement.note_lake_formation(&table.qualified_name());
            }
            return Ok(self.source_of(LakeTable::new(table, scans)?));
        };
        if self.new_view.is_some_and(|new| new.database == table.database && new.name == table.name) {
            bail!(ViewIsRecursive, "The view '{}' would read itself", table.qualified_name());
        }
        Ok(Source::View { sql: view.sql, dialect: table.dialect, database: view.database, columns: view.columns })
    }

    fn source_of(&self, table: LakeTable) -> Source {
        self.statement.facts.lock().reads_tables = true;
        let is_redshift = self.statement.context.dialect == Dialect::Redshift;
        let columns = table.columns().iter().map(|column| {
            let name = if is_redshift && column.name == "$file_size" { "$size" } else { &column.name };
            SourceColumn::new(Column { name: name.to_owned(), ty: column.ty.clone() }, column.hidden)
        });
        Source::Table { columns: columns.collect(), provider: Arc::new(table) }
    }
}
