use owlake_base::{Dialect, ErrorCode, Position};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use sqlparser::ast::{Expr, Value};

use super::*;
use crate::split_statements;

const STATEMENTS: &[&str] = &[
    "SELECT TOP 3 DISTINCT a :: varchar ( max ) , b ^ 2 # 1 FROM s . t c , c . o x AT i WHERE a ILIKE $1 MINUS SELECT 1 , 2",
    "CREATE TEMP TABLE t ( a int IDENTITY ( 1 , 1 ) , b char ( 2 ) DEFAULT 'x' NOT NULL , PRIMARY KEY ( a ) ) SORTKEY ( b )",
    "UPDATE t x SET a = CASE WHEN b IS DISTINCT FROM 1 THEN 2 END , b = 1 FROM u WHERE x . a = u . a",
    "MERGE INTO t USING u ON t . a = u . a WHEN MATCHED THEN UPDATE SET b = 1 WHEN NOT MATCHED THEN INSERT VALUES ( 1 , 2 )",
    "COPY t ( a ) FROM 's3://b/k' IAM_ROLE default FORMAT AS CSV QUOTE AS '%' MAXERROR 3 COMPUPDATE OFF",
    "UNLOAD ( 'select ''a''' ) TO 's3://b/k' PARQUET PARTITION BY ( a ) INCLUDE MAXFILESIZE 6.2 GB",
    "CREATE EXTERNAL TABLE s . t PARTITIONED BY ( a ) STORED AS PARQUET LOCATION 's3://b/' AS SELECT 1",
    "CREATE MATERIALIZED VIEW v SORTKEY ( a ) REFRESH EVERY INTERVAL '1' DAY AS SELECT 1 a",
    "DECLARE c NO SCROLL CURSOR FOR SELECT interval '1' day , timestamp with time zone '2020-01-01'",
];

#[test]
fn a_damaged_statement_parses_or_gives_a_named_error() {
    let mut random = StdRng::seed_from_u64(8);
    for statement in STATEMENTS {
        parse(statement).unwrap();
        let words: Vec<&str> = statement.split_whitespace().collect();
        for _ in 0..200 {
            let mut damaged = words.clone();
            for _ in 0..random.random_range(1..4) {
                let index = random.random_range(1..damaged.len());
                damaged[index] = if random.random() { "" } else { words.choose(&mut random).unwrap() };
            }
            let sql = damaged.join(" ");
            assert!(parse(&sql).err().is_none_or(|error| error.code != ErrorCode::GenericInternalError), "{sql}");
        }
    }
}

#[test]
fn any_text_comes_back_from_its_literal() {
    let mut random = StdRng::seed_from_u64(8);
    for _ in 0..300 {
        let text: String =
            (0..8).map(|_| *['\\', '\'', ';', '0', 'n', '$', 'é', '"', '-'].choose(&mut random).unwrap()).collect();
        let literal = quote_string(&text);
        let Expr::Value(value) = parse_expression(&literal).unwrap() else { panic!("{literal}") };
        assert_eq!(value.value, Value::SingleQuotedString(text));
        assert_eq!(split_statements(&format!("SELECT {literal}; SELECT $a$;$a$"), Dialect::Redshift).len(), 2);
    }
}

#[test]
fn an_error_in_an_update_is_placed_in_the_statement() {
    let error = parse("UPDATE t\nSET a = 1 +* 2").unwrap_err();
    assert_eq!(error.position, Some(Position { line: 2, column: 12 }));
}
