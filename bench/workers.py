#!/usr/bin/env python3
"""Run queries on S3 through workers on this machine.

`answers` checks TPC-DS through two workers, and counts each process's requests and bytes at a meter of its own.
`speed` times scan-heavy queries on one worker and on two, each held to one core.
"""

import argparse
import gzip
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tpcds_compare import owlake_ddl, same_answer

SCANS = {
    "totals": "SELECT ss_store_sk, count(*), sum(ss_net_paid), avg(ss_quantity), max(ss_list_price), "
    "sum(ss_ext_sales_price * (1 - ss_coupon_amt)) FROM store_sales GROUP BY 1",
    "distinct": "SELECT approx_distinct(ss_customer_sk), approx_distinct(ss_ticket_number), "
    "approx_percentile(ss_quantity, 0.9) FROM store_sales",
    "text": "SELECT count(*) FROM catalog_sales WHERE regexp_like(CAST(cs_net_profit AS varchar), '^1.*7$')",
    "join": "SELECT i_category, sum(ss_net_profit), avg(ss_sales_price) FROM store_sales "
    "JOIN item ON ss_item_sk = i_item_sk GROUP BY 1",
    "top": "SELECT ss_ticket_number, ss_item_sk FROM store_sales "
    "ORDER BY ss_net_paid * ss_quantity - ss_net_profit DESC, 1, 2 LIMIT 100",
}


class Cluster(ExitStack):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        self.options = options
        self.sql = [options.owlake, "sql", "--home", self.enter_context(tempfile.TemporaryDirectory())]
        ddl = owlake_ddl(options, json.loads((options.data / "schema.json").read_text()))
        subprocess.run([*self.sql, ddl], check=True, capture_output=True)

    def listen(self, command: list[str], environment: dict[str, str] | None = None) -> str:
        """Starts a server, whose command has {port} in it, and gives its URL."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        words = [word.format(port=port) for word in command]
        process = self.enter_context(subprocess.Popen(words, env=environment, stderr=subprocess.DEVNULL))
        self.callback(process.kill)
        while process.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    return f"http://127.0.0.1:{port}"
            time.sleep(0.05)
        sys.exit(f"{words} did not start")

    def meter(self, fail: float) -> str:
        script = str(Path(__file__).with_name("s3meter.py"))
        flags = ["--port={port}", f"--store-port={self.options.store_port}", f"--fail={fail}"]
        return self.listen([sys.executable, script, *flags])

    def worker(self, store: str, prefix: list[str]) -> str:
        allowed = [] if "://" in self.options.root else [f"--allow-path={self.options.root}"]
        return self.listen(
            [*prefix, self.options.owlake, "worker", "--listen=127.0.0.1:{port}", *allowed], reaching(store)
        )

    def run(self, store: str, workers: list[str], query: list[str]) -> str:
        spread = [f"--workers={','.join(workers)}", "--distribute=always"] if workers else []
        command = [*self.sql, "-d", "tpcds", "--no-cache", "--format=csv", *spread, *query]
        done = subprocess.run(command, env=reaching(store), capture_output=True, text=True, check=False)
        return done.stdout if done.returncode == 0 else sys.exit(f"{query}: {done.stderr}")


def reaching(store: str) -> dict[str, str]:
    return {**os.environ, "AWS_ENDPOINT_URL": store}


def read_meter(meter: str) -> Counter[str]:
    counts: Counter[str] = Counter(json.load(urllib.request.urlopen(f"{meter}/_meter")))
    counts["requests"] = counts["GET"] + counts["LIST"] + counts["HEAD"]
    return counts


def check_answers(cluster: Cluster, fail: float) -> None:
    answers = json.loads(gzip.decompress(Path(__file__).with_name("tpcds_sf1_answers.json.gz").read_bytes()))
    lone, coordinator, *others = cluster.meter(0), *(cluster.meter(fail) for _ in range(3))
    workers = [cluster.worker(meter, []) for meter in others]
    right, worst = 0, (0.0, "")
    totals: list[Counter[str]] = [Counter() for _ in range(4)]
    for query in sorted((cluster.options.data / "queries").iterdir()):
        cluster.run(lone, [], ["-f", str(query)])
        right += same_answer(cluster.run(coordinator, workers, ["-f", str(query)]), answers[query.stem])
        counts = [read_meter(meter) for meter in (lone, coordinator, *others)]
        worst = max(worst, (sum(it["requests"] for it in counts[1:]) / counts[0]["requests"], query.stem))
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
    alone, together = totals[0], sum(totals[1:], Counter[str]())
    shares = " and ".join(f"{it['bytes'] / together['bytes']:.0%}" for it in totals[2:])
    print(f"{right} answers are right, after {together['faults']} faults. The workers fetched {shares} of the bytes.")
    for kind in ("requests", "bytes"):
        print(f"{together[kind]:,} {kind} against {alone[kind]:,} of one process: {together[kind] / alone[kind]:.2f}")
    print(f"The worst ratio of requests is {worst[0]:.2f}, in {worst[1]}.")


def compare_speed(cluster: Cluster, runs: int) -> None:
    store = f"http://127.0.0.1:{cluster.options.store_port}"
    workers = [cluster.worker(store, ["taskset", "-c", str(core)]) for core in sorted(os.sched_getaffinity(0))[:2]]
    cluster.sql = ["taskset", "-c", str(min(os.sched_getaffinity(0))), *cluster.sql]

    def seconds(count: int, sql: str) -> float:
        start = time.perf_counter()
        cluster.run(store, workers[:count], [sql])
        return time.perf_counter() - start

    totals = [0.0, 0.0]
    for name, sql in SCANS.items():
        one, two = map(min, zip(*[(seconds(1, sql), seconds(2, sql)) for _ in range(runs)], strict=True))
        totals = [totals[0] + one, totals[1] + two]
        print(f"{name}: {one:.2f} s on one worker, {two:.2f} s on two: {one / two:.2f}", flush=True)
    print(f"all: {totals[0]:.2f} s on one worker, {totals[1]:.2f} s on two: {totals[0] / totals[1]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["answers", "speed"])
    parser.add_argument("data", type=Path, help="the folder that tpcds_data.py wrote")
    parser.add_argument("root", help="its flat or partitioned folder, or a copy of that on S3")
    parser.add_argument("--owlake", default="target/release/owlake")
    parser.add_argument("--store-port", type=int, default=19000)
    parser.add_argument("--fail", type=float, default=0, help="the share of reads that are refused or cut short")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with Cluster(options) as cluster:
        if options.mode == "answers":
            check_answers(cluster, options.fail)
        else:
            compare_speed(cluster, options.runs)


if __name__ == "__main__":
    main()
