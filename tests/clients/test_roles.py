"""IAM_ROLE, against an STS that hands out numbered keys and an S3 that notes who asks."""

import contextlib
import datetime
import os
import re
import subprocess
import time
import urllib.parse
import uuid

import pytest
from owlake_command import Owlake
from services import proxy

ROLE = "arn:aws:iam::123456789012:role/{}"


def key_of(headers):
    return re.search(r"Credential=([^/]+)", headers["Authorization"])[1]


class Cloud:
    def __init__(self):
        self.assumed, self.keys, self.lifetime, self.delay = [], [], 3600, 0

    def sts(self, headers, body, _):
        name = urllib.parse.parse_qs(body.decode())["RoleArn"][0].rsplit("/")[-1]
        if name == "forbidden":
            error = "<Error><Code>AccessDenied</Code><Message>not authorized</Message></Error>"
            return 403, f"<ErrorResponse>{error}</ErrorResponse>".encode()
        self.assumed.append((key_of(headers), name))
        end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=self.lifetime)
        keys = f"""<AccessKeyId>{name}{len(self.assumed)}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
            <SessionToken>t</SessionToken><Expiration>{end:%Y-%m-%dT%H:%M:%SZ}</Expiration>"""
        result = f"<AssumeRoleResult><Credentials>{keys}</Credentials></AssumeRoleResult>"
        return 200, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>".encode()

    def s3(self, headers, *_):
        self.keys.append(key_of(headers))
        time.sleep(self.delay)

    def take_keys(self):
        keys, self.keys = self.keys, []
        return {key.rstrip("0123456789") for key in keys}


@pytest.fixture
def cloud(tmp_path, s3):
    cloud, store = Cloud(), os.environ["AWS_ENDPOINT_URL"]
    with proxy(store, cloud.sts) as sts_url, proxy(store, cloud.s3) as s3_url:
        cloud.owlake = Owlake(tmp_path, "--dialect=redshift", AWS_ENDPOINT_URL_STS=sts_url, AWS_ENDPOINT_URL_S3=s3_url)
        cloud.folder = f"s3://lake/{uuid.uuid4()}"
        cloud.owlake.lines(f"""
            CREATE EXTERNAL SCHEMA s FROM DATA CATALOG DATABASE 'default' IAM_ROLE '{ROLE.format("reader")}';
            CREATE EXTERNAL TABLE s.t STORED AS PARQUET LOCATION '{cloud.folder}/t/' AS SELECT 1 a;
            INSERT INTO s.t VALUES (2)""")
        assert cloud.take_keys() == {"reader"}
        yield cloud


def test_each_file_is_reached_as_its_own_role(cloud):
    owlake, chain = cloud.owlake, f"{ROLE.format('first')},{ROLE.format('second')}"
    assert (owlake.rows("SELECT sum(a) FROM s.t"), cloud.take_keys()) == (["3"], {"reader"})
    assert (owlake.rows('SELECT sum(a) FROM "default".t'), cloud.take_keys()) == (["3"], {"test-key"})

    cloud.assumed.clear()
    owlake.lines(f"UNLOAD ('SELECT * FROM s.t') TO '{cloud.folder}/out/' IAM_ROLE '{chain}'", "--no-cache")
    assert cloud.take_keys() == {"reader", "second"}
    by_role = {role: key.rstrip("0123456789") for key, role in cloud.assumed}
    assert by_role == {"reader": "test-key", "first": "test-key", "second": "first"}

    copy = f"COPY l FROM '{cloud.folder}/out/' IAM_ROLE '{{}}'"
    owlake.lines(f"CREATE TABLE l (a int); {copy.format(ROLE.format('loader'))}")
    assert (owlake.rows("SELECT sum(a) FROM l"), cloud.take_keys()) == (["3"], {"loader"})
    error = owlake.error(copy.format(ROLE.format("forbidden")))
    assert "PERMISSION_DENIED" in error and "role/forbidden could not be assumed" in error and not cloud.keys


def test_credentials_are_renewed_before_they_expire(cloud):
    cloud.lifetime, cloud.delay = 120, 1.1
    cloud.owlake.lines("SELECT * FROM s.t; SELECT * FROM s.t", "--no-cache")
    assert len(set(cloud.keys)) > 1 and cloud.take_keys() == {"reader"}


def test_workers_assume_the_role_too(cloud):
    command = [os.environ["OWLAKE_TEST_BINARY"], "worker", "--listen=127.0.0.1:0"]
    with contextlib.ExitStack() as stack:
        environment = os.environ | cloud.owlake.variables
        worker = stack.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True))
        stack.callback(worker.kill)
        flags = ["--no-cache", "--distribute=always", "--workers", worker.stderr.readline().split()[-1]]
        cloud.assumed.clear()
        assert (cloud.owlake.rows("SELECT sum(a) FROM s.t", *flags), cloud.take_keys()) == (["3"], {"reader"})
    assert len(cloud.assumed) == 2


def test_a_store_without_sts_uses_its_own_keys_and_says_so(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL_STS")
    sql = f"UNLOAD ('SELECT 1') TO 's3://lake/{uuid.uuid4()}/' IAM_ROLE '{ROLE.format('writer')}'"
    done = Owlake(tmp_path, "--dialect=redshift").run(sql)
    assert done.returncode == 0 and "IAM_ROLE is not assumed" in done.stderr
