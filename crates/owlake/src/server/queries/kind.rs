//! What Athena calls a statement, and the form that it gives its result.

use owlake_storage::Location;
use owlake_syntax::Statement;
use owlake_syntax::ddl::{Command, DefinitionChange, Show, TableChange, TableKind};
use owlake_syntax::write::Target;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Kind {
    pub statement: String,
    pub substatement: Option<String>,
    pub layout: Layout,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// Quoted values under a header.
    #[default]
    Csv,
    /// Lines of text, with a header through the API alone.
    Plan,
    /// Lines of text, each the row's values between tabs.
    Lines,
    /// The same, with each value padded.
    Description,
    /// An empty file.
    Nothing,
    /// No file, but a count and a manifest.
    Write,
    NewTable,
}

impl Kind {
    /// `None` is a statement that is going to fail.
    pub fn of(statement: Option<&Statement>) -> Self {
        let (statement, substatement, layout) = match statement {
            None | Some(Statement::Redshift(_)) => return Self { statement: "DML".to_owned(), ..Self::default() },
            Some(Statement::Query(_)) => ("DML", "SELECT", Layout::Csv),
            Some(Statement::Execute { .. }) => ("DML", "EXECUTE", Layout::Csv),
            Some(Statement::Explain { .. }) => ("DML", "EXPLAIN", Layout::Plan),
            Some(Statement::Prepare { .. }) => ("DML", "PREPARE", Layout::Nothing),
            Some(Statement::Deallocate { .. }) => ("DML", "DEALLOCATE", Layout::Nothing),
            Some(Statement::Write(write)) => match write.target {
                Target::NewTable(_) => ("DDL", "CREATE_TABLE_AS_SELECT", Layout::NewTable),
                Target::Table { .. } => ("DML", "INSERT", Layout::Write),
                Target::Folder { .. } => ("DML", "UNLOAD", Layout::Write),
            },
            Some(Statement::Govern(command)) if command.has_result() => ("UTILITY", "SHOW", Layout::Csv),
            Some(Statement::Govern(_)) => ("DDL", "ALTER_SYSTEM", Layout::Nothing),
            Some(Statement::Command(command)) => of_command(command),
        };
        Self { statement: statement.to_owned(), substatement: Some(substatement.to_owned()), layout }
    }

    pub fn is_select(&self) -> bool {
        self.substatement.as_deref() == Some("SELECT")
    }
}

impl Layout {
    pub fn location(self, folder: &Location, id: &str) -> Location {
        folder.join(&match self {
            Self::Csv => format!("{id}.csv"),
            Self::Write => id.to_owned(),
            Self::NewTable => format!("tables/{id}"),
            _ => format!("{id}.txt"),
        })
    }

    pub fn has_header(self) -> bool {
        matches!(self, Self::Csv | Self::Plan)
    }

    pub fn has_rows(self) -> bool {
        !self.is_write() && self != Self::Nothing
    }

    pub fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::NewTable)
    }
}

fn of_command(command: &Command) -> (&'static str, &'static str, Layout) {
    let name = match command {
        Command::Show(show) => {
            let (name, layout) = of_show(show);
            return ("UTILITY", name, layout);
        }
        Command::Crawl { table: None, .. } => return ("UTILITY", "CRAWL", Layout::Lines),
        Command::Crawl { .. } => "CRAWL",
        Command::Use(_) => "USE",
        Command::CreateDatabase(_) => "CREATE_DATABASE",
        Command::SetDatabaseProperties { .. } => "ALTER_DATABASE",
        Command::DropDatabase { .. } => "DROP_DATABASE",
        Command::CreateTable(_) => "CREATE_TABLE",
        Command::AlterTable { change, .. } => match change {
            TableChange::AddPartitions { .. } => "ALTER_TABLE_ADD_PARTITION",
            TableChange::DropPartitions { .. } => "ALTER_TABLE_DROP_PARTITION",
            TableChange::Definition(DefinitionChange::AddColumns(_)) => "ALTER_TABLE_ADD_COLUMN",
            _ => "ALTER_TABLE",
        },
        Command::RepairTable(_) => "MSCK_REPAIR",
        Command::CreateView(_) => "CREATE_VIEW",
        Command::RenameView { .. } => "ALTER_VIEW",
        Command::Drop { kind: TableKind::Table, .. } => "DROP_TABLE",
        Command::Drop { .. } => "DROP_VIEW",
        Command::RefreshView(_) => "REFRESH_MATERIALIZED_VIEW",
        Command::CreateReport(_) => "CREATE_REPORT",
        Command::RefreshReport(_) => "REFRESH_REPORT",
        Command::DropReport { .. } => "DROP_REPORT",
    };
    ("DDL", name, Layout::Nothing)
}

fn of_show(show: &Show) -> (&'static str, Layout) {
    match show {
        Show::Databases { .. } => ("SHOW_DATABASES", Layout::Lines),
        Show::Tables { .. } => ("SHOW_TABLES", Layout::Lines),
        Show::Views { .. } => ("SHOW_VIEWS", Layout::Lines),
        Show::Columns(_) => ("SHOW_COLUMNS", Layout::Lines),
        Show::Partitions { .. } => ("SHOW_PARTITIONS", Layout::Lines),
        Show::Properties { .. } => ("SHOW_TABLE_PROPERTIES", Layout::Lines),
        Show::Create { kind: TableKind::Table, .. } => ("SHOW_CREATE_TABLE", Layout::Lines),
        Show::Create { .. } => ("SHOW_CREATE_VIEW", Layout::Lines),
        Show::CreateReport(_) => ("SHOW_CREATE_REPORT", Layout::Lines),
        Show::DescribeDatabase(_) => ("DESCRIBE_DATABASE", Layout::Lines),
        Show::Describe { .. } => ("DESCRIBE_TABLE", Layout::Description),
        // Hive has none of these, so they are tables like any query's.
        Show::Functions { .. } => ("SHOW_FUNCTIONS", Layout::Csv),
        Show::MaterializedViews { .. } => ("SHOW_MATERIALIZED_VIEWS", Layout::Csv),
        Show::Reports { .. } => ("SHOW_REPORTS", Layout::Csv),
    }
}
