"""Servers with homes of their own, and one catalog in PostgreSQL."""

import contextlib
import os
import time

import boto3
import pytest
from conftest import RESULTS, running_server
from owlake_command import Owlake
from services import free_port, postgres, proxy


@pytest.fixture
def url(tmp_path):
    with postgres(tmp_path / "server.crt") as url:
        yield url


@contextlib.contextmanager
def two_servers(folder, url):
    with contextlib.ExitStack() as stack:
        for name in "ab":
            (folder / name).mkdir()
        urls = [stack.enter_context(running_server(folder / name, "--catalog-url", url)) for name in "ab"]
        yield [boto3.client("athena", endpoint_url=url) for url in urls]


def test_homes_share_tables_history_and_limits(url, tmp_path, s3):
    one, other = (Owlake(tmp_path / name, "--no-cache", OWLAKE_CATALOG_URL=url) for name in "ab")
    s3.put_object(Bucket="lake", Key="shared/k=1/data", Body=b"7\n")
    one.lines("CREATE EXTERNAL TABLE t (n int) PARTITIONED BY (k int) LOCATION 's3://lake/shared'; MSCK REPAIR TABLE t")
    assert other.rows("SELECT * FROM t WHERE k = 1") == ["7,1"]
    assert one.rows("SELECT count(*) FROM system.queries") == ["3"]

    assert "external_location" in one.error("CREATE TABLE copy AS SELECT 1 a")

    one.lines("CREATE USAGE LIMIT calls 3 REQUESTS ON BREACH DISABLE; SELECT * FROM t")
    assert "calls" in other.error("SELECT * FROM t")
    assert "TABLE_NOT_FOUND" in Owlake(tmp_path / "a").error("SELECT * FROM t")


def test_each_slot_of_a_report_runs_on_one_server(url, tmp_path):
    owlake = Owlake(tmp_path / "c", OWLAKE_CATALOG_URL=url)
    owlake.lines("""
        CREATE MATERIALIZED VIEW v AS SELECT 1 n;
        CREATE REPORT r FROM v TO 's3://lake/shared-report.json' REFRESH EVERY INTERVAL '1' SECOND""")
    starts = "SELECT date_trunc('second', started_at) FROM system.report_runs"
    with two_servers(tmp_path, url):
        while len(slots := owlake.rows(starts)) < 5:
            time.sleep(0.3)
    assert len(set(slots)) == len(slots)


def test_a_query_that_runs_on_one_server_is_seen_by_the_other(url, tmp_path, monkeypatch):
    waits = [True]

    def hold(*_):
        while waits:
            time.sleep(0.02)

    with proxy(os.environ["AWS_ENDPOINT_URL"], hold) as store:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", store)
        with two_servers(tmp_path, url) as (one, other):
            started = one.start_query_execution(QueryString="SELECT 1", ResultConfiguration={"OutputLocation": RESULTS})
            query = {"QueryExecutionId": started["QueryExecutionId"]}

            def state():
                return other.get_query_execution(**query)["QueryExecution"]["Status"]["State"]

            seen = state()
            waits.clear()
            assert seen in ("QUEUED", "RUNNING")
            while state() in ("QUEUED", "RUNNING"):
                time.sleep(0.02)
            assert other.get_query_results(**query)["ResultSet"]["Rows"][1]["Data"] == [{"VarCharValue": "1"}]


def test_a_catalog_that_cannot_be_used_is_named_without_its_password(url, tmp_path):
    for bad in [
        url.replace("hush", "hushed"),
        f"postgres://tester:hush@127.0.0.1:{free_port()}/x",
        f"{url}?sslmode=require",
    ]:
        error = Owlake(tmp_path, "--catalog-url", bad).error("SELECT 1")
        assert error.startswith("HIVE_METASTORE_ERROR: Can't use the catalog at postgres://127.0.0.1:")
        assert "hush" not in error
    assert "hush" not in Owlake(tmp_path, "--catalog-url", "mysql://tester:hush@127.0.0.1").run("SELECT 1").stderr


def test_tls_takes_a_certificate_that_is_trusted(url, tmp_path):
    owlake = Owlake(tmp_path, "--catalog-url", f"{url}?sslmode=require")
    assert "SSL_CERT_FILE" in owlake.error("SELECT 1")
    owlake.variables["SSL_CERT_FILE"] = str(tmp_path / "server.crt")
    assert owlake.rows("SELECT 1") == ["1"]
