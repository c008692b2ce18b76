#!/usr/bin/env python3
"""Run TPC-DS with no limits and with every kind of limit, in turns, and print what governing costs.

None of the limits is reached. Each query counts with its best time.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

from tpcds_compare import owlake_ddl

METRICS = ["spectrum_scan_size_mb", "scan_row_count", "join_row_count", "return_row_count", "query_execution_time"]
CAPS = ["--max-bytes-scanned=1TiB", "--max-requests=1000000", "--max-dollars=100", "--max-seconds=3600"]


def policy() -> str:
    predicates = [{"metric_name": metric, "operator": ">", "value": 1e15} for metric in METRICS]
    rules = [{"rule_name": it["metric_name"], "action": "abort", "predicate": [it]} for it in predicates]
    queues = json.dumps([{"query_concurrency": 5, "rules": rules}])
    amounts = {"bytes": "100 TB", "calls": "1000000000 REQUESTS", "money": "1000 DOLLARS"}
    limits = [f"CREATE USAGE LIMIT {name} {amount} ON BREACH DISABLE" for name, amount in amounts.items()]
    return ";".join([f"ALTER SYSTEM SET wlm_json_configuration = '{queues}'", *limits])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that tpcds_data.py wrote")
    parser.add_argument("root", help="its flat or partitioned folder, or a copy of that on S3")
    parser.add_argument("--owlake", default="target/release/owlake")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    ddl = owlake_ddl(options, json.loads((options.data / "schema.json").read_text()))
    with tempfile.TemporaryDirectory() as folder:
        free = [options.owlake, "sql", "--home", f"{folder}/free"]
        governed = [options.owlake, "sql", "--home", f"{folder}/governed", *CAPS]
        for setup in ([*free, ddl], [*governed, ddl], [*governed, policy()]):
            subprocess.run(setup, check=True, capture_output=True)

        def seconds(command: list[str], query: Path) -> float:
            start = time.perf_counter()
            subprocess.run([*command, "-d", "tpcds", "--no-cache", "-f", query], check=True, capture_output=True)
            return time.perf_counter() - start

        without = within = 0.0
        for query in sorted((options.data / "queries").iterdir()):
            pairs = [(seconds(free, query), seconds(governed, query)) for _ in range(options.runs)]
            without, within = without + min(pair[0] for pair in pairs), within + min(pair[1] for pair in pairs)
    print(f"{without:.2f} s without limits, {within:.2f} s with them: {100 * (within / without - 1):+.1f}%")


if __name__ == "__main__":
    main()
