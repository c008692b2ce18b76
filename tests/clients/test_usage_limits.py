"""Redshift's calls for usage limits through boto3, and alerts that reach SNS and CloudWatch."""

import datetime
import json
import os
import subprocess

import boto3
import pytest

SPECTRUM = {"ClusterIdentifier": "main", "FeatureType": "spectrum", "LimitType": "data-scanned"}


@pytest.fixture
def redshift():
    client = boto3.client("redshift")
    yield client
    for limit in client.describe_usage_limits()["UsageLimits"]:
        client.delete_usage_limit(UsageLimitId=limit["UsageLimitId"])


def test_a_limits_life(redshift, rows):
    tags = [{"Key": "team", "Value": "r&d <1>"}]
    made = redshift.create_usage_limit(**SPECTRUM, Amount=2, Period="weekly", BreachAction="emit-metric", Tags=tags)
    del made["ResponseMetadata"]
    key = {"UsageLimitId": made["UsageLimitId"]}
    assert made == SPECTRUM | key | {"Amount": 2, "Period": "weekly", "BreachAction": "emit-metric", "Tags": tags}
    assert redshift.describe_usage_limits(ClusterIdentifier="main", TagKeys=["team"])["UsageLimits"] == [made]
    assert redshift.describe_usage_limits(ClusterIdentifier="other")["UsageLimits"] == []

    assert redshift.modify_usage_limit(**key, Amount=3, BreachAction="disable")["Amount"] == 3
    assert rows("SELECT CAST(amount AS bigint), on_breach FROM system.usage_limits") == [[str(3 << 40), "disable"]]
    with pytest.raises(redshift.exceptions.UsageLimitAlreadyExistsFault):
        redshift.create_usage_limit(**SPECTRUM, Amount=9, BreachAction="disable")

    redshift.delete_usage_limit(**key)
    for call in [redshift.describe_usage_limits, redshift.modify_usage_limit, redshift.delete_usage_limit]:
        with pytest.raises(redshift.exceptions.UsageLimitNotFoundFault):
            call(**key)


def test_pages(redshift):
    for amount in range(1, 26):
        redshift.create_usage_limit(**SPECTRUM, Amount=amount)
    pages = list(redshift.get_paginator("describe_usage_limits").paginate(PaginationConfig={"PageSize": 20}))
    assert [len(page["UsageLimits"]) for page in pages] == [20, 5]


@pytest.mark.parametrize("field", [{"Amount": 0}, {"Period": "hourly"}, {"FeatureType": "concurrency-scaling"}])
def test_a_bad_field_is_named(redshift, field):
    with pytest.raises(redshift.exceptions.InvalidUsageLimitFault, match=next(iter(field))):
        redshift.create_usage_limit(**SPECTRUM | {"Amount": 1} | field)


def test_alerts_reach_sns_and_cloudwatch_once(tmp_path, s3):
    sns, sqs, cloudwatch = (boto3.client(name) for name in ["sns", "sqs", "cloudwatch"])
    topic, queue = sns.create_topic(Name="alerts")["TopicArn"], sqs.create_queue(QueueName="alerts")["QueueUrl"]
    address = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=address, Attributes={"RawMessageDelivery": "true"})
    s3.put_object(Bucket="lake", Key="alerting/a", Body=b"1\n" * 1000)

    command = [os.environ["OWLAKE_TEST_BINARY"], "sql", "--no-cache", "--home", tmp_path]
    command += ["--alert-topic", topic, "--alert-namespace", "Lake"]
    setup = (
        "CREATE USAGE LIMIT cap 1 KB ON BREACH ALERT; CREATE EXTERNAL TABLE t (n int) LOCATION 's3://lake/alerting/'"
    )
    for sql in [setup, "SELECT sum(n) FROM t", "SELECT sum(n) FROM t"]:
        subprocess.run([*command, sql], check=True, capture_output=True)

    [message] = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10)["Messages"]
    alert = json.loads(message["Body"])
    assert (alert["usage_limit"], alert["amount"], alert["used"]) == ("cap", 1024, 2000)
    now, hour = datetime.datetime.now(datetime.UTC), datetime.timedelta(hours=1)
    points = cloudwatch.get_metric_statistics(
        Namespace="Lake",
        MetricName="UsageLimitBreaches",
        Dimensions=[{"Name": "UsageLimitId", "Value": alert["usage_limit_id"]}],
        StartTime=now - hour,
        EndTime=now + hour,
        Period=7200,
        Statistics=["Sum"],
    )
    assert [point["Sum"] for point in points["Datapoints"]] == [1]
