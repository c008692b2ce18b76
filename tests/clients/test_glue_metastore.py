"""Tables that boto3 has put in Glue, and a Glue that pages, throttles and refuses."""

import json
import os

import boto3
import pytest
from conftest import running_server
from owlake_command import Owlake
from services import free_port, proxy

TEXT = {
    "Columns": [{"Name": "n", "Type": "int"}],
    "InputFormat": "org.apache.hadoop.mapred.TextInputFormat",
    "SerdeInfo": {"SerializationLibrary": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"},
}


def refusal(name, message=""):
    return 400, json.dumps({"__type": name, "Message": message}).encode()


def operation(headers):
    return headers["X-Amz-Target"].split(".")[1]


@pytest.fixture
def lake(glue, s3, database):
    """A table `t` of 2,500 partitions, which all hold the number 1."""
    s3.put_object(Bucket="lake", Key=f"{database}/data", Body=b"1\n")
    storage = TEXT | {"Location": f"s3://lake/{database}/"}
    table = {"Name": "t", "StorageDescriptor": storage, "PartitionKeys": [{"Name": "k", "Type": "int"}]}
    glue.create_table(DatabaseName=database, TableInput=table)
    for start in range(0, 2500, 100):
        batch = [{"Values": [str(k)], "StorageDescriptor": storage} for k in range(start, start + 100)]
        glue.batch_create_partition(DatabaseName=database, TableName="t", PartitionInputList=batch)


@pytest.fixture
def through(tmp_path, database):
    """Run SQL with a function between owlake and Glue."""

    def through(intercept, sql, **variables):
        with proxy(os.environ["AWS_ENDPOINT_URL_GLUE"], intercept) as url:
            owlake = Owlake(tmp_path, "--metastore=glue", "-d", database, AWS_ENDPOINT_URL_GLUE=url, **variables)
            return owlake.run(sql)

    return through


def test_a_table_in_motos_glue_is_queried_by_name(s3, tmp_path):
    moto = boto3.client("glue", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    moto.create_database(DatabaseInput={"Name": "crawled"})
    storage = TEXT | {"Location": "s3://lake/crawled/", "Parameters": {"recordCount": "3"}}
    table = {"Name": "t", "StorageDescriptor": storage, "PartitionKeys": [{"Name": "month", "Type": "int"}]}
    moto.create_table(DatabaseName="crawled", TableInput=table)
    piped = {"SerdeInfo": TEXT["SerdeInfo"] | {"Parameters": {"field.delim": "|"}}}
    for month, content, own in [("03", b"1\n", {}), ("4", b"2|x\n", piped), ("10", b"4\n", {})]:
        s3.put_object(Bucket="lake", Key=f"elsewhere/{month}/data", Body=content)
        partition = {"Values": [month], "StorageDescriptor": TEXT | own | {"Location": f"s3://lake/elsewhere/{month}"}}
        moto.create_partition(DatabaseName="crawled", TableName="t", PartitionInput=partition)
    owlake = Owlake(tmp_path, "--metastore=glue", AWS_ENDPOINT_URL_GLUE=os.environ["AWS_ENDPOINT_URL"])
    assert owlake.rows("SELECT n, month FROM crawled.t WHERE month < 10 ORDER BY 1") == ["1,3", "2,4"]


def test_filters_go_to_glue_and_every_page_is_read(lake, through, glue, database):
    asked = []

    def note(headers, body, _):
        asked.extend([json.loads(body)] * (operation(headers) == "GetPartitions"))

    assert through(note, "SELECT sum(k) s FROM t WHERE k BETWEEN 7 AND 9").stdout.split()[-1].strip('"') == "24"
    assert [request["Expression"] for request in asked] == ["k >= 7 AND k <= 9"]
    assert len(through(note, 'SELECT * FROM "t$partitions"').stdout.split()) == 2501

    for number in range(150):
        glue.create_table(DatabaseName=database, TableInput={"Name": f"u{number}"})
    assert len([name for name in through(note, "SHOW TABLES").stdout.split() if "u" in name]) == 150


def test_an_empty_page_is_not_the_end(lake, through):
    def start_empty(headers, body, _):
        request = json.loads(body)
        if operation(headers) != "GetTables":
            return None
        found = {"TableList": [{"Name": "late"}]} if "NextToken" in request else {"TableList": [], "NextToken": "on"}
        return 200, json.dumps(found).encode()

    assert "late" in through(start_empty, "SHOW TABLES").stdout


def test_throttled_calls_are_made_again(lake, through):
    calls = []

    def throttle(headers, *_):
        calls.append(operation(headers))
        return [None, refusal("ThrottlingException", "Rate exceeded"), (503, b"busy")][len(calls) % 3]

    assert through(throttle, "SELECT sum(n) FROM t WHERE k < 3").stdout.split()[-1].strip('"') == "3"
    assert calls.count("GetPartitions") == 3


def test_a_table_is_made_once_though_the_reply_is_lost(through, glue, database, s3):
    def lose_reply(headers, _, forward):
        return (500, b"") if operation(headers) == "CreateTable" and forward()[0] == 200 else None

    done = through(lose_reply, f"CREATE TABLE c WITH (external_location = 's3://lake/{database}/c/') AS SELECT 1 a")
    assert done.returncode == 0, done.stderr
    assert s3.list_objects_v2(Bucket="lake", Prefix=f"{database}/c/")["KeyCount"] == 1


def test_a_table_whose_partitions_are_refused_leaves_nothing(through, glue, database, s3):
    def refuse(headers, *_):
        return refusal("ResourceNumberLimitExceededException") if operation(headers) == "BatchCreatePartition" else None

    where = f"external_location = 's3://lake/{database}/c/', partitioned_by = ARRAY['k']"
    assert "LimitExceeded" in through(refuse, f"CREATE TABLE c WITH ({where}) AS SELECT 1 a, 2 k").stderr
    assert glue.get_tables(DatabaseName=database)["TableList"] == []
    assert s3.list_objects_v2(Bucket="lake", Prefix=f"{database}/")["KeyCount"] == 0


def test_an_unreachable_glue_is_named(tmp_path):
    owlake = Owlake(tmp_path, "--metastore=glue", AWS_ENDPOINT_URL_GLUE=f"http://127.0.0.1:{free_port()}")
    error = owlake.error("SELECT * FROM t")
    assert error.startswith("HIVE_METASTORE_ERROR") and "Cannot reach Glue at http://127.0.0.1:" in error


def test_a_server_that_is_its_own_glue_says_so(tmp_path, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL_GLUE", f"http://{address}")
    with running_server(tmp_path, "--metastore=glue", listen=address):
        assert "metastore is itself" in Owlake(tmp_path / "client", "--metastore=glue").error("SHOW DATABASES")


def test_lake_formation_is_named(lake, through):
    denied = refusal("AccessDeniedException", "Insufficient Lake Formation permission(s) on t")
    error = through(lambda *_: denied, "SELECT * FROM t").stderr
    assert error.startswith("PERMISSION_DENIED") and "Lake Formation governs this" in error

    def register(headers, _, forward):
        return 200, forward()[1].replace(b'LakeFormation":false', b'LakeFormation":true')

    done = through(register, "SELECT * FROM t WHERE k = 1")
    assert done.returncode == 0 and "filters owlake does not apply" in done.stderr
    with proxy("http://127.0.0.1", lambda *_: (403, b"<Error><Code>AccessDenied</Code></Error>")) as store:
        error = through(register, "SELECT * FROM t WHERE k = 1", AWS_ENDPOINT_URL_S3=store).stderr
    assert "PERMISSION_DENIED" in error and "whose credentials owlake does not use" in error


@pytest.mark.parametrize(
    ("name", "parameters", "storage"),
    [
        ("Iceberg", {"table_type": "ICEBERG", "metadata_location": "s3://lake/t/metadata/1.json"}, {}),
        ("Iceberg", {"storage_handler": "org.apache.iceberg.mr.hive.HiveIcebergStorageHandler"}, {}),
        ("Delta", {"spark.sql.sources.provider": "delta"}, {}),
        ("Delta", {"table_type": "DELTA"}, {}),
        ("Hudi", {}, {"InputFormat": "org.apache.hudi.hadoop.HoodieParquetInputFormat"}),
        ("ACID", {"transactional": "true"}, {}),
    ],
)
def test_table_formats_are_refused(glue, run, database, tmp_path, name, parameters, storage):
    storage = TEXT | storage | {"Location": "s3://lake/t/"}
    table = {"Name": "t", "Parameters": parameters, "StorageDescriptor": storage}
    glue.create_table(DatabaseName=database, TableInput=table)
    owlake = Owlake(tmp_path, "--metastore=glue", "-d", database)
    for sql in ["SELECT count(*) FROM t", "INSERT INTO t VALUES (1)", "MSCK REPAIR TABLE t"]:
        for error in [owlake.error(sql), run(sql)["Status"]["StateChangeReason"]]:
            assert error.startswith("NOT_SUPPORTED") and name in error
    assert "t" in owlake.lines("SHOW TABLES")
