"""One owlake server and one S3 server on loopback, and an environment that leads every client to them."""

import contextlib
import os
import re
import subprocess
import time
import uuid

import boto3
import pytest
from moto.server import ThreadedMotoServer

RESULTS = "s3://lake/results/"


@contextlib.contextmanager
def running_server(folder, *flags, listen="127.0.0.1:0"):
    """Yield the URL of a server whose home and log are in the folder."""
    log = folder / "log"
    addresses = ["--listen", listen, "--pg-listen", "127.0.0.1:0"]
    command = [os.environ["OWLAKE_TEST_BINARY"], "serve", "--home", folder / "home", *addresses, *flags]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            while not (listening := re.search(r"Listening on (\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.02)
            yield listening[1]
        finally:
            process.terminate()


@pytest.fixture(scope="session", autouse=True)
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owlake")
    store = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    store.start()
    for name in [name for name in os.environ if name.startswith(("AWS_", "OWLAKE_")) and name != "OWLAKE_TEST_BINARY"]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{store.get_host_and_port()[1]}",
        AWS_ACCESS_KEY_ID="test-key",
        AWS_SECRET_ACCESS_KEY="test-secret",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=str(folder / "none"),
        AWS_SHARED_CREDENTIALS_FILE=str(folder / "none"),
    )
    with running_server(folder) as url:
        os.environ.update({f"AWS_ENDPOINT_URL_{service}": url for service in ["ATHENA", "GLUE", "REDSHIFT", "STS"]})
        boto3.client("s3").create_bucket(Bucket="lake")
        yield
    store.stop()


@pytest.fixture(scope="session")
def athena(servers):
    return boto3.client("athena")


@pytest.fixture(scope="session")
def glue(servers):
    return boto3.client("glue")


@pytest.fixture(scope="session")
def s3(servers):
    return boto3.client("s3")


@pytest.fixture
def database(glue):
    name = f"db_{uuid.uuid4().hex[:8]}"
    glue.create_database(DatabaseInput={"Name": name})
    return name


@pytest.fixture
def run(athena, database):
    """Run a statement to its end, and give its execution."""

    def run(sql, **options):
        defaults = {"QueryExecutionContext": {"Database": database}, "ResultConfiguration": {"OutputLocation": RESULTS}}
        started = athena.start_query_execution(QueryString=sql, **defaults | options)
        while True:
            execution = athena.get_query_execution(QueryExecutionId=started["QueryExecutionId"])["QueryExecution"]
            if execution["Status"]["State"] not in ("QUEUED", "RUNNING"):
                return execution

    return run


@pytest.fixture
def rows(athena, run):
    """Run a statement that must succeed, and give its rows without a header."""

    def rows(sql, **options):
        execution = run(sql, **options)
        assert execution["Status"]["State"] == "SUCCEEDED", execution["Status"]
        pages = athena.get_paginator("get_query_results").paginate(QueryExecutionId=execution["QueryExecutionId"])
        found = [[cell.get("VarCharValue") for cell in row["Data"]] for row in pages.search("ResultSet.Rows")]
        return found[1:] if execution["StatementType"] == "DML" else found

    return rows
