"""The same SQL against moto's Glue, owlake's own Glue API, and a real Hive metastore."""

import os
import uuid

import pytest
from owlake_command import Owlake
from services import free_port, hive_metastore

SALES = """
    CREATE EXTERNAL TABLE sales (amount int COMMENT 'cents') PARTITIONED BY (region string, month int, day date)
    LOCATION '{}/sales'"""
ROWS = """
    INSERT INTO sales VALUES (1, 'eu', 2, DATE '2026-02-01'), (2, 'eu', 10, DATE '2026-10-01'),
        (4, 'it''s a/b', 10, DATE '2026-10-02'), (8, 'US', 11, DATE '2026-11-01')"""
SUMS = {
    "true": "15",
    "region = 'eu'": "3",
    "region = 'it''s a/b'": "4",
    "region >= 'a'": "7",
    "month > 9": "14",
    "month IN (2, 11) AND region <> 'US'": "1",
    "day BETWEEN DATE '2026-10-01' AND DATE '2026-10-31'": "6",
    "month = 3": "",
}


@pytest.fixture(scope="module")
def hive_port(tmp_path_factory):
    with hive_metastore(tmp_path_factory.mktemp("hive")) as port:
        yield port


@pytest.fixture(params=["moto", "own", "hive"])
def owlake(request, tmp_path):
    name = f"db_{uuid.uuid4().hex[:8]}"
    address = f"thrift://127.0.0.1:{request.getfixturevalue('hive_port')}" if request.param == "hive" else "glue"
    endpoint = os.environ["AWS_ENDPOINT_URL_GLUE" if request.param == "own" else "AWS_ENDPOINT_URL"]
    owlake = Owlake(tmp_path / "home", "--metastore", address, "-d", name, AWS_ENDPOINT_URL_GLUE=endpoint)
    owlake.database = name
    owlake.lines(f"CREATE DATABASE {name}; {SALES.format(tmp_path)}; {ROWS}")
    return owlake


def test_filters_keep_the_right_partitions(owlake):
    sums = {condition: owlake.rows(f"SELECT sum(amount) FROM sales WHERE {condition}")[0] for condition in SUMS}
    assert sums == SUMS
    assert "· 2 partitions ·" in owlake.run("SELECT * FROM sales WHERE month = 10").stderr

    owlake.lines("INSERT INTO sales VALUES (16, NULL, NULL, NULL)")
    assert owlake.rows("SELECT sum(amount) FROM sales WHERE month > 9") == ["14"]
    assert owlake.rows("SELECT sum(amount) FROM sales WHERE region IS NULL") == ["16"]


def test_definitions_change_and_files_stay(owlake, tmp_path):
    owlake.lines("""
        ALTER TABLE sales ADD COLUMNS (note string); ALTER TABLE sales SET TBLPROPERTIES ('team' = 'bi');
        ALTER TABLE sales DROP PARTITION (month = 10); CREATE VIEW total (n) AS SELECT sum(amount) FROM sales""")
    assert owlake.lines("SELECT * FROM total") == ["n", "9"]
    assert "cents" in owlake.run("SHOW CREATE TABLE sales").stdout
    owlake.lines(
        "MSCK REPAIR TABLE sales; CREATE OR REPLACE VIEW total AS SELECT count(note) + sum(amount) m FROM sales"
    )
    assert owlake.lines("SELECT * FROM total") == ["m", "15"]

    february = "PARTITION (region = 'eu', month = 2, day = '2026-02-01')"
    assert "already exists" in owlake.error(f"ALTER TABLE sales ADD {february}")
    owlake.lines(f"ALTER TABLE sales {february} SET LOCATION '{tmp_path}/nothing'")
    assert owlake.rows("SELECT * FROM total") == ["14"]

    where = f"external_location = '{tmp_path}/copy', partitioned_by = ARRAY['month']"
    owlake.lines(f"CREATE TABLE copy WITH ({where}) AS SELECT amount, month FROM sales")
    assert owlake.rows("SELECT sum(amount) FROM copy WHERE month = 10") == ["6"]
    listed = f"SELECT table_name FROM information_schema.tables WHERE table_schema = '{owlake.database}' ORDER BY 1"
    assert owlake.rows(listed) == ["copy", "sales", "total"]

    assert "TABLE_ALREADY_EXISTS" in owlake.error(SALES.format(tmp_path))
    assert "SCHEMA_NOT_EMPTY" in owlake.error(f"DROP DATABASE {owlake.database}")
    owlake.lines("DROP TABLE copy")
    assert "TABLE_NOT_FOUND" in owlake.error("SELECT * FROM copy")
    owlake.lines(f"DROP DATABASE {owlake.database} CASCADE")
    assert "SCHEMA_NOT_FOUND" in owlake.error("SELECT * FROM sales")
    assert len([path for path in tmp_path.glob("sales/*/*/*/*") if path.is_file()]) == 4


def test_a_materialized_view_stays_one(owlake):
    owlake.lines("CREATE MATERIALIZED VIEW total AS SELECT sum(amount) s FROM sales; REFRESH MATERIALIZED VIEW total")
    assert "MATERIALIZED" in owlake.run("SHOW CREATE MATERIALIZED VIEW total").stdout
    assert owlake.rows("SELECT * FROM total") == ["15"]


def test_an_external_schema_reaches_a_hive_metastore_beside_the_catalog(hive_port, tmp_path):
    owlake = Owlake(tmp_path / "home", "--dialect=redshift")
    schema = "CREATE EXTERNAL SCHEMA {} FROM HIVE METASTORE DATABASE 'mart' URI '127.0.0.1' PORT {} IAM_ROLE default"
    assert "has no database" in owlake.error(schema.format("hive", hive_port))
    unreachable = owlake.error(schema.format("hive", free_port()))
    assert unreachable.startswith("HIVE_METASTORE_ERROR: Cannot use the Hive metastore at 127.0.0.1:")
    owlake.lines(f"""
        {schema.format("hive", hive_port)} CREATE EXTERNAL DATABASE IF NOT EXISTS;
        CREATE EXTERNAL SCHEMA own FROM DATA CATALOG DATABASE 'mart' CREATE EXTERNAL DATABASE IF NOT EXISTS;
        CREATE EXTERNAL TABLE own.t STORED AS PARQUET LOCATION '{tmp_path}/own/' AS SELECT 1 a, 10 b;
        CREATE EXTERNAL TABLE hive.t PARTITIONED BY (a) STORED AS PARQUET LOCATION '{tmp_path}/hive/'
            AS SELECT 1 a, 20 b;
        INSERT INTO hive.t VALUES (30, 2)""")
    assert owlake.rows("SELECT own.t.b, hive.t.b FROM own.t JOIN hive.t USING (a)") == ["10,20"]
    assert owlake.rows("SELECT schemaname, tablename FROM svv_external_tables ORDER BY 1") == ["hive,t", "own,t"]
    direct = Owlake(tmp_path / "other", f"--metastore=thrift://127.0.0.1:{hive_port}")
    assert direct.rows("SELECT sum(b) FROM mart.t") == ["50"]

    direct.lines("CREATE VIEW mart.v AS SELECT * FROM mart.t")
    assert owlake.error("SELECT * FROM hive.v").startswith("NOT_SUPPORTED")
    owlake.lines("DROP SCHEMA hive DROP EXTERNAL DATABASE CASCADE")
    assert "SCHEMA_NOT_FOUND" in direct.error("SELECT * FROM mart.t")
