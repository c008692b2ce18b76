#!/usr/bin/env python3
"""Register a million partitions in each of two layouts, and time whole queries whose filters keep 30 of them."""

import argparse
import datetime
import itertools
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tpcds_compare import run_process

DAYS = [datetime.date(2017, 1, 1) + datetime.timedelta(days) for days in range(4000)]
DAYS_WITH_FILES = [datetime.date(2026, 6, day) for day in range(1, 31)]
SITES = range(250)


class Layout(NamedTuple):
    # Each key before `site`, with its pattern for strftime.
    keys: dict[str, str]
    filters: list[str]


LAYOUTS = [
    Layout(
        {"day": "%Y-%m-%d"},
        [
            "site = 7 AND day BETWEEN '2026-06-01' AND '2026-06-30'",
            "day = '2026-06-01' AND site >= 220",
            "site = 7 AND day LIKE '2026-06-%'",
            "date(day) = DATE '2026-06-01' AND site % 25 < 3",
            "(day = '2026-06-01' AND site < 15) OR (day = '2026-06-02' AND site >= 235)",
        ],
    ),
    Layout(
        {"year": "%Y", "month": "%m", "day": "%d"},
        [
            "year = '2026' AND month = '06' AND site = 7",
            "year || month || day BETWEEN '20260601' AND '20260630' AND site = 7",
            "date(concat(year, '-', month, '-', day)) = DATE '2026-06-15' AND site < 30",
        ],
    ),
]


def measure(binary: str, home: Path, layout: Layout) -> None:
    owlake = [binary, "sql", "--home", str(home)]
    columns = ", ".join(f"{key} string" for key in layout.keys)
    values = ", ".join(f"{key}='{pattern}'" for key, pattern in layout.keys.items())
    path = "/".join(f"{key}={pattern}" for key, pattern in layout.keys.items())
    with open(home / "ddl.sql", "w") as script:
        script.write(f"CREATE EXTERNAL TABLE t (n int) PARTITIONED BY ({columns}, site int) LOCATION '{home}/t';\n")
        for start in range(0, len(DAYS), 40):
            keys = itertools.product(DAYS[start : start + 40], SITES)
            partitions = " ".join(f"PARTITION ({day.strftime(values)}, site={site})" for day, site in keys)
            script.write(f"ALTER TABLE t ADD {partitions};\n")
    began = time.perf_counter()
    subprocess.run([*owlake, "--file", script.name], check=True, capture_output=True)
    print(f"Registered by {', '.join(layout.keys)} and site in {time.perf_counter() - began:.0f} s")
    for day, site in itertools.product(DAYS_WITH_FILES, SITES):
        folder = home / "t" / day.strftime(path) / f"site={site}"
        folder.mkdir(parents=True)
        (folder / "data").write_text("1\n")
    for condition in layout.filters:
        sql = f"SELECT sum(n) FROM t WHERE {condition}"
        output, seconds, peak = run_process([*owlake, "--no-cache", "--format=csv", sql], 60)
        assert output and output.split()[-1] == '"30"', output
        print(f"{condition}: {seconds:.3f} s, {peak} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--owlake", default="target/release/owlake")
    options = parser.parse_args()
    for layout in LAYOUTS:
        with tempfile.TemporaryDirectory() as home:
            measure(options.owlake, Path(home), layout)


if __name__ == "__main__":
    main()
