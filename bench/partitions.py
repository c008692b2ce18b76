#!/usr/bin/env python3
"""Register a million partitions, and time whole queries whose filters keep 30 of them."""

import argparse
import datetime
import itertools
import subprocess
import tempfile
import time
from pathlib import Path

from tpcds_compare import run_process

DAYS = [datetime.date(2017, 1, 1) + datetime.timedelta(days) for days in range(4000)]
FILTERS = [
    "site = 7 AND day BETWEEN '2026-06-01' AND '2026-06-30'",
    "day = '2026-06-01' AND site >= 220",
    "site = 7 AND day LIKE '2026-06-%'",
    "date(day) = DATE '2026-06-01' AND site % 25 < 3",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--owlake", default="target/release/owlake")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        owlake = [options.owlake, "sql", "--home", home]
        with open(f"{home}/ddl.sql", "w") as script:
            script.write(
                f"CREATE EXTERNAL TABLE t (n int) PARTITIONED BY (day string, site int) LOCATION '{home}/t';\n"
            )
            for start in range(0, len(DAYS), 40):
                keys = itertools.product(DAYS[start : start + 40], range(250))
                partitions = " ".join(f"PARTITION (day='{day}', site={site})" for day, site in keys)
                script.write(f"ALTER TABLE t ADD {partitions};\n")
        began = time.perf_counter()
        subprocess.run([*owlake, "--file", script.name], check=True, capture_output=True)
        print(f"Registered in {time.perf_counter() - began:.0f} s")
        for day, site in itertools.product(range(1, 31), range(250)):
            folder = Path(home, "t", f"day=2026-06-{day:02}", f"site={site}")
            folder.mkdir(parents=True)
            (folder / "data").write_text("1\n")
        for condition in FILTERS:
            sql = f"SELECT sum(n) FROM t WHERE {condition}"
            output, seconds, peak = run_process([*owlake, "--no-cache", "--format=csv", sql], 60)
            assert output and output.split()[-1] == '"30"', output
            print(f"{condition}: {seconds:.3f} s, {peak} MiB")


if __name__ == "__main__":
    main()
