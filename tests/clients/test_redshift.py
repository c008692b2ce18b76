"""psql, psycopg and redshift_connector on the PostgreSQL port."""

import datetime
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
import redshift_connector
from conftest import running_server

TOUR = Path(__file__).parents[2] / "docs" / "redshift-tour.md"
SHIP_DATE, ORDER_DATE = 10, 4


def port_in(folder):
    return int(re.search(r"protocol on \S+:(\d+)", (folder / "log").read_text())[1])


@pytest.fixture
def port(tmp_path):
    with running_server(tmp_path):
        yield port_in(tmp_path)


def psql(port, *commands, login="user=ana"):
    flags = ["-X", "-q", "-A", "-t", "-v", "ON_ERROR_STOP=1", *(f"--command={command}" for command in commands)]
    target = f"host=127.0.0.1 port={port} dbname=dev {login}"
    ended = subprocess.run(["psql", *flags, target], capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def with_psycopg(port, **options):
    return psycopg.connect(host="127.0.0.1", port=port, dbname="dev", user="ana", **options)


def with_connector(port, **options):
    defaults = {"host": "127.0.0.1", "port": port, "database": "dev", "user": "ana", "password": "", "ssl": False}
    connection = redshift_connector.connect(**defaults | options)
    connection.autocommit = True
    return connection


def run_all(client, port, statements):
    """Give the rows of each statement that has some, as text."""
    if client == "psql":
        results = psql(port, *(part for sql in statements for part in (sql, r"\echo ---"))).split("---\n")
        return [[line.split("|") for line in result.splitlines()] for result in results if result]
    results = []
    with with_psycopg(port, autocommit=True) if client == "psycopg" else with_connector(port) as connection:
        for sql in statements:
            cursor = connection.cursor()
            cursor.execute(sql)
            if cursor.description:
                results.append([[str(value) for value in row] for row in cursor.fetchall()])
    return results


@pytest.fixture(scope="module")
def tpch(tmp_path_factory):
    """TPC-H's last months, which keeps the partitions few."""
    folder = tmp_path_factory.mktemp("tpch")
    options = ["--scale-factor=0.1", "--tables=customer,orders,lineitem", f"--output-dir={folder}"]
    subprocess.run([Path(sys.executable).with_name("tpcgen-cli"), "tpch", *options], check=True)
    tables = {path.stem: [line.split("|") for line in path.read_text().splitlines()] for path in folder.glob("*.tbl")}
    tables["lineitem"] = [row for row in tables["lineitem"] if row[SHIP_DATE] >= "1998-10-15"]
    tables["orders"] = [row for row in tables["orders"] if row[ORDER_DATE] >= "1998-06-01"]
    return tables


@pytest.mark.parametrize("client", ["psql", "psycopg", "redshift_connector"])
def test_the_manuals_tour(client, port, s3, tpch):
    for name, rows in tpch.items():
        s3.put_object(Bucket="lake", Key=f"{client}/{name}/{name}.tbl", Body="".join("|".join(r) + "\n" for r in rows))
    script = "\n".join(re.findall(r"```sql\n(.*?)```", TOUR.read_text(), re.DOTALL))
    statements = [sql for sql in script.replace("/tpch/", f"/{client}/").split(";\n") if sql.strip()]
    from_text, from_parquet, summary, detail, pruning, revenue, join_pruning = run_all(client, port, statements)

    def stored(prefix):
        return [file["Size"] for file in s3.list_objects_v2(Bucket="lake", Prefix=f"{client}/{prefix}")["Contents"]]

    def net(rows):
        return sum(Decimal(row[5]) * (1 - Decimal(row[6])) for row in rows)

    lines, days = tpch["lineitem"], {row[SHIP_DATE] for row in tpch["lineitem"]}
    december = [row for row in lines if row[SHIP_DATE] >= "1998-12-01"]
    assert from_text == from_parquet
    assert [(Decimal(row[3]), int(row[5])) for row in from_text] == [(net(december), len(december))]

    parquet, text = summary
    assert text[1:] == ["Text", "1", str(len(lines)), str(sum(stored("lineitem/"))), str(len(december))]
    last_day = stored("lineitem_by_day/l_shipdate=1998-12")
    assert parquet[1:4] == ["Parquet", str(len(last_day)), str(len(december))]
    assert 0 < int(parquet[4]) < sum(last_day)
    assert detail == [[row[0], *row[2:5]] for row in summary]
    assert pruning == [[str(len(stored("lineitem_by_day/"))), "1"]] == [[str(len(days)), "1"]]

    assert len(revenue) == 5
    assert sum(Decimal(row[1]) for row in revenue) == net(row for row in lines if row[SHIP_DATE] >= "1998-11-01")
    assert join_pruning == [[str(len(days)), str(sum(day >= "1998-11-01" for day in days))]]


OBJECTS = [
    "CREATE TABLE item (id int IDENTITY(1, 1) PRIMARY KEY, name varchar(20) NOT NULL DEFAULT 'x', price numeric(8, 2))",
    "COMMENT ON TABLE item IS 'For sale'",
    "CREATE VIEW cheap AS SELECT name FROM item WHERE price < 5",
    "CREATE EXTERNAL SCHEMA cold FROM DATA CATALOG DATABASE 'default' IAM_ROLE default",
    "CREATE EXTERNAL TABLE cold.sale (id int, note varchar(9)) STORED AS PARQUET LOCATION 's3://lake/sale/'",
    "CREATE VIEW late AS SELECT id, note FROM cold.sale WITH NO SCHEMA BINDING",
]


def test_psqls_commands_describe_objects(port):
    psql(port, *OBJECTS)
    assert psql(port, r"\dn") == "cold|ana\npublic|owlake\n"
    assert psql(port, r"\dt") == "public|item|table|ana\n"
    assert psql(port, r"\dv") == "public|cheap|view|ana\npublic|late|view|ana\n"
    assert "For sale" in psql(port, r"\dt+")
    assert psql(port, r"\d item").splitlines()[1:] == [
        "name|character varying(20)||not null|'x'",
        "price|numeric(8,2)|||",
    ]
    assert "name|character varying(20)" in psql(port, r"\d+ cheap")
    assert "item_pkey" in psql(port, r"\di")
    assert psql(port, r"\l").startswith("dev|")
    assert "ana|" in psql(port, r"\du")
    assert "public|item|table||" in psql(port, r"\dp")
    assert psql(port, r"\df") == ""
    for command in [r"\d+", r"\d+ item", r"\d item_pkey", r"\di+", r"\l+", r"\dn+", r"\du+"]:
        assert psql(port, command)


def test_the_connectors_metadata_calls(port):
    psql(port, *OBJECTS)
    with with_connector(port) as connection:
        cursor = connection.cursor()
        assert [row[0] for row in cursor.get_catalogs()] == ["dev"]
        assert {"cold", "public"} <= {row[0] for row in cursor.get_schemas()}
        found = {row[2]: row[3] for row in cursor.get_tables()}
        assert found == {"item": "TABLE", "cheap": "VIEW", "late": "VIEW", "sale": "EXTERNAL TABLE"}
        assert [row[2] for row in cursor.get_tables(schema_pattern="public") if row[3] == "TABLE"] == ["item"]
        assert [row[2] for row in cursor.get_tables(schema_pattern="cold")] == ["sale"]
        for schema in [None, "public"]:
            columns = cursor.get_columns(schema_pattern=schema, tablename_pattern="item")
            assert [(row[3], row[5], row[6]) for row in columns][1:] == [
                ("name", "varchar", 20),
                ("price", "numeric", 8),
            ]
            assert [row[3] for row in cursor.get_columns(schema_pattern=schema, tablename_pattern="late")] == [
                "id",
                "note",
            ]
        assert [row[3] for row in cursor.get_columns(schema_pattern="cold")] == ["id", "note"]
        assert [row[3] for row in cursor.get_primary_keys(table="item")] == ["id"]


VALUES = {
    "boolean": True,
    "smallint": -3,
    "bigint": 2**40,
    "float8": 0.1,
    "numeric(20, 4)": Decimal("-12345678901234.5000"),
    "varchar(30)": "it's \\ é %s",
    "date": datetime.date(1999, 12, 31),
    "time": datetime.time(1, 2, 3, 4),
    "timestamp": datetime.datetime(2026, 1, 31, 1, 2, 3, 4),
    "timestamptz": datetime.datetime(2026, 1, 31, 1, 2, 3, tzinfo=datetime.UTC),
    "int": None,
}


@pytest.mark.parametrize("client", ["text", "binary", "redshift_connector"])
def test_values_come_back_as_they_were_bound(client, port):
    with with_connector(port) if client == "redshift_connector" else with_psycopg(port) as connection:
        cursor = connection.cursor(binary=True) if client == "binary" else connection.cursor()
        marker, values = {"binary": "%b", "text": "%t"}.get(client, "%s"), list(VALUES.values())
        cursor.execute(f"CREATE TABLE t ({', '.join(f'c{number} {name}' for number, name in enumerate(VALUES))})")
        # psycopg prepares a statement after its fifth run.
        cursor.executemany(f"INSERT INTO t VALUES ({', '.join([marker] * len(values))})", [values] * 7)
        matches = " AND ".join(f"c{number} = {marker}" for number in range(len(values) - 1))
        cursor.execute(f"SELECT * FROM t WHERE {matches} LIMIT {marker}", [*values[:-1], 6])
        assert [list(row) for row in cursor.fetchall()] == [values] * 6


def test_psycopgs_transactions_and_cursors(port):
    with with_psycopg(port) as connection:
        connection.execute("CREATE TABLE t AS SELECT n FROM generate_series(1, 5000) n")
        with pytest.raises(psycopg.errors.DivisionByZero), connection.transaction():
            connection.execute("DELETE FROM t")
            connection.execute("SELECT 1 / 0")
        with connection.cursor("numbers") as cursor:
            assert sum(n for (n,) in cursor.execute("SELECT n FROM t WHERE n > %s", [10])) == sum(range(11, 5001))
        assert connection.execute("SELECT count(*) FROM t WHERE n = ANY(%s)", [[1, 2, 0]]).fetchone() == (2,)
        connection.rollback()
        with pytest.raises(psycopg.errors.UndefinedTable):
            connection.execute("SELECT * FROM t")


def test_scram_over_tls(tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", "key", "-out", "crt"], cwd=tmp_path, check=True, capture_output=True
    )
    settings = f"tls_certificate = '{tmp_path}/crt'\ntls_key = '{tmp_path}/key'\n"
    (tmp_path / "owlake.toml").write_text(settings + "[[users]]\nname = 'ana'\npassword = 'a-long-secret'\n")
    with running_server(tmp_path, "--config", tmp_path / "owlake.toml"):
        port, verified = port_in(tmp_path), f"sslmode=verify-full sslrootcert={tmp_path}/crt"
        assert psql(port, "SELECT current_user", login=f"user=ana password=a-long-secret {verified}") == "ana\n"
        with with_connector(port, password="a-long-secret") as connection:
            assert connection.cursor().execute("SELECT 1").fetchall() == ([1],)
        with pytest.raises(psycopg.OperationalError, match="authentication failed"):
            with_psycopg(port, password="another", sslmode="require")
    assert "a-long-secret" not in (tmp_path / "log").read_text()
