#!/usr/bin/env python3
"""Run TPC-H on local tables through the PostgreSQL port, beside DuckDB over the Parquet files that they came from.

Prints each query's best time for both, and the server's peak memory while it sends rows to psycopg. Fails if an
answer differs by more than Redshift's shorter decimals explain.
"""

import argparse
import contextlib
import math
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path

import duckdb
import psycopg
from duckdb_extensions import import_extension

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]
Rows = Sequence[Sequence[object]]


@contextlib.contextmanager
def server(binary: str, home: str, data: Path) -> Iterator[tuple[psycopg.Connection, int]]:
    """Yield a connection to a new server, and the server's process id."""
    addresses = ["--listen", "127.0.0.1:0", "--pg-listen", "127.0.0.1:0"]
    command = [binary, "serve", "--home", home, "--allow-path", str(data), *addresses]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            port = next(found[1] for line in process.stderr if (found := re.search(r"protocol on \S+:(\d+)", line)))
            with psycopg.connect(host="127.0.0.1", port=port, dbname="dev", user="bench", autocommit=True) as client:
                client.execute("SET enable_result_cache_for_session TO off")
                yield client, process.pid
        finally:
            process.terminate()


def load(client: psycopg.Connection, db: duckdb.DuckDBPyConnection, data: Path) -> None:
    for table in TABLES:
        db.sql(f"CREATE VIEW {table} AS SELECT * FROM '{data}/{table}.parquet'")
        columns = ", ".join(f"{name} {sql_type}" for name, sql_type, *_ in db.sql(f"DESCRIBE {table}").fetchall())
        client.execute(f"CREATE TABLE {table} ({columns}); COPY {table} FROM '{data}/{table}.parquet' PARQUET")


def best_of(runs: int, run: Callable[[], Rows]) -> tuple[float, Rows]:
    seconds = math.inf
    for _ in range(runs):
        start = time.perf_counter()
        rows = run()
        seconds = min(seconds, time.perf_counter() - start)
    return seconds, rows


def agree(ours: object, theirs: object) -> bool:
    if isinstance(ours, Decimal) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-3, abs_tol=0.01)
    return ours == theirs


def compare(client: psycopg.Connection, db: duckdb.DuckDBPyConnection, runs: int) -> bool:
    def fetch(connection: psycopg.Connection | duckdb.DuckDBPyConnection, sql: str) -> Rows:
        return list(connection.execute(sql).fetchall())

    times, all_agree = [], True
    for number, sql in db.sql("SELECT * FROM tpch_queries()").fetchall():
        (ours, rows), (theirs, expected) = (best_of(runs, partial(fetch, engine, sql)) for engine in (client, db))
        pairs = (pair for both in zip(rows, expected, strict=False) for pair in zip(*both, strict=True))
        agrees = len(rows) == len(expected) and all(agree(*pair) for pair in pairs)
        print(f"q{number:<3}{ours:7.3f} s{theirs:7.3f} s{ours / theirs:6.2f}{'' if agrees else '  DIFFERS'}")
        times.append((ours, theirs))
        all_agree &= agrees
    ours, theirs = map(sum, zip(*times, strict=True))
    mean = math.prod(one / other for one, other in times) ** (1 / len(times))
    print(f"all {ours:7.3f} s{theirs:7.3f} s{ours / theirs:6.2f}, geometric mean {mean:.2f}")
    return all_agree


def stream(client: psycopg.Connection, pid: int, count: int) -> None:
    start = time.perf_counter()
    received = sum(1 for _ in client.cursor().stream(f"SELECT * FROM lineitem LIMIT {count}", size=1000))
    peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    print(f"{received:,} rows in {time.perf_counter() - start:.1f} s; the server peaked at {int(peak) >> 10} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the Parquet files are kept; made on first use")
    parser.add_argument("--owlake", default="target/release/owlake")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    data = options.folder.resolve() / "parquet"
    if not data.exists():
        subprocess.run(["tpcgen-cli", "tpch", "parquet", f"--output-dir={data}"], check=True)
    import_extension("tpch")
    db = duckdb.connect()
    with tempfile.TemporaryDirectory(dir=options.folder) as home:
        with server(options.owlake, home, data) as (client, _):
            start = time.perf_counter()
            load(client, db, data)
            print(f"loaded in {time.perf_counter() - start:.1f} s\n       owlake   DuckDB")
            all_agree = compare(client, db, options.runs)
        for count in (1_000_000, 5_000_000):
            with server(options.owlake, home, data) as (client, pid):
                stream(client, pid, count)
    sys.exit(0 if all_agree else "some answers differ")


if __name__ == "__main__":
    main()
