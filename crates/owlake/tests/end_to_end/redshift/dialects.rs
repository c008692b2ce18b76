//! Where one statement means two things.

use super::*;

const ONE_TWO_NULL: &str = "(SELECT 1 AS x UNION ALL SELECT 2 UNION ALL SELECT NULL) t";

/// The first row, or the error's name.
fn answer(owlake: &Owlake, sql: &str) -> String {
    match owlake.run(&["sql", sql]).status {
        Some(0) => owlake.rows(sql).remove(0),
        _ => owlake.error(sql).split(':').next().unwrap().to_owned(),
    }
}

#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    let (redshift, athena) = (redshift(), Owlake::new());
    let mismatches = cases.iter().filter_map(|(sql, in_redshift, in_athena)| {
        let sql = format!("SELECT {}", sql.replace("NUMBERS", ONE_TWO_NULL));
        let answers = [answer(&redshift, &sql), answer(&athena, &sql)];
        (answers != [*in_redshift, *in_athena]).then(|| format!("{sql}: {answers:?}\n"))
    });
    assert_eq!(mismatches.collect::<String>(), "");
}

#[test]
fn both_run_these_and_answer_differently() {
    check(&[
        ("avg(x) FROM NUMBERS", "1", "1.5"),
        ("x FROM NUMBERS ORDER BY x DESC", "NULL", "2"),
        ("CAST('a ' AS varchar) = CAST('a' AS varchar)", "true", "false"),
        ("greatest(1, NULL)", "1", "NULL"),
        ("split_part('a,b', ',', 3)", "(empty)", "NULL"),
        ("CAST(1 AS decimal(5, 1)) / CAST(8 AS decimal(4, 2))", "0.1250", "0.13"),
        ("CAST('ééé' AS varchar(2))", "é", "éé"),
        (r"length('a\nb')", "3", "4"),
        (r"regexp_replace('ab', '(a)', '\\1\\1')", "aab", r"\1\1b"),
        ("CAST(t.a[1] AS integer) FROM (SELECT ARRAY[7, 8] AS a) t", "8", "7"),
    ]);
}

#[test]
fn only_one_runs_these() {
    check(&[
        ("datediff(day, timestamp '2020-01-01 23:00:00', timestamp '2020-01-02 01:00:00')", "1", "COLUMN_NOT_FOUND"),
        (
            "date_diff('day', timestamp '2020-01-01 23:00:00', timestamp '2020-01-02 01:00:00')",
            "FUNCTION_NOT_FOUND",
            "0",
        ),
        ("date '2020-01-31' - 30", "2020-01-01", "TYPE_MISMATCH"),
        ("dateadd(day, 1, date '2020-01-31')", "2020-02-01 00:00:00.000", "COLUMN_NOT_FOUND"),
        ("date '2020-01-31' - interval '30 days'", "2020-01-01 00:00:00.000", "TYPE_NOT_FOUND"),
        ("getdate() <= sysdate", "true", "FUNCTION_NOT_FOUND"),
        ("date_add('day', 1, date '2020-01-31')", "FUNCTION_NOT_FOUND", "2020-02-01"),
        ("date '1998-12-05' BETWEEN '1998-12-01' AND '1998-12-31'", "true", "TYPE_MISMATCH"),
        ("1 = '1'", "true", "TYPE_MISMATCH"),
        ("'1'::int", "1", "SYNTAX_ERROR"),
        ("TOP 1 x FROM NUMBERS ORDER BY x", "1", "SYNTAX_ERROR"),
        ("'A' ILIKE 'a'", "true", "SYNTAX_ERROR"),
        ("'ab' ~ 'b'", "true", "SYNTAX_ERROR"),
        ("x FROM NUMBERS MINUS SELECT 1 ORDER BY 1", "2", "SYNTAX_ERROR"),
        ("1 AS a, a + 1", "1 2", "COLUMN_NOT_FOUND"),
        ("transform(ARRAY[1], x -> x + 1)", "SYNTAX_ERROR", "[2]"),
        ("try(1 / 0)", "FUNCTION_NOT_FOUND", "NULL"),
        ("n FROM (SELECT 1 AS a) t CROSS JOIN UNNEST(ARRAY[5]) AS u (n)", "NOT_SUPPORTED", "5"),
        ("log(100)", "2.0", "FUNCTION_NOT_FOUND"),
        ("log(2, 8)", "FUNCTION_NOT_FOUND", "3.0"),
        ("nvl(NULL, 1)", "1", "FUNCTION_NOT_FOUND"),
        ("decode(1, 1, 'a', 'b')", "a", "FUNCTION_NOT_FOUND"),
        ("len('ab')", "2", "FUNCTION_NOT_FOUND"),
        ("to_char(1.5, 'FM9D9')", "1.5", "FUNCTION_NOT_FOUND"),
        ("APPROXIMATE COUNT(DISTINCT x) FROM NUMBERS", "2", "SYNTAX_ERROR"),
        ("date_format(date '2020-01-31', '%Y')", "FUNCTION_NOT_FOUND", "2020"),
        ("year(from_iso8601_timestamp('2020-01-31T00:00:00Z'))", "FUNCTION_NOT_FOUND", "2020"),
        ("approx_distinct(x) FROM NUMBERS", "FUNCTION_NOT_FOUND", "2"),
    ]);
    assert_eq!(redshift().rows("SELECT 1 AS a INTO t; SELECT a FROM t"), ["1"]);
    assert_holds(&Owlake::new().error("SELECT 1 AS a INTO t"), "SYNTAX_ERROR");
}

#[test]
fn views_and_tables_keep_their_dialect() {
    let owlake = spectrum();
    let in_athena = |sql: &str| owlake.run(&["sql", "--dialect", "athena", "--format", "csv", sql]).succeeded().stdout;
    owlake.write("words/data", "ééé\n");
    owlake.rows(&format!("CREATE VIEW mean AS SELECT avg(x) AS m FROM {ONE_TWO_NULL}"));
    owlake.rows("CREATE EXTERNAL TABLE s.by_bytes (word varchar(2)) STORED AS TEXTFILE LOCATION 'words/'");
    in_athena(&format!("CREATE VIEW mean AS SELECT avg(x) AS m FROM {ONE_TWO_NULL}"));
    in_athena("CREATE EXTERNAL TABLE by_characters (word varchar(2)) LOCATION 'words/'");

    let all = "SELECT * FROM public.mean, s.mean, s.by_bytes, s.by_characters";
    assert_eq!(owlake.rows(all), ["1 1.5 é éé"]);
    assert_holds(&in_athena(all), r#""1","1.5","é","éé""#);
}
