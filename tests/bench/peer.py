"""The ingress's job in Bolt for Python: verify, one conditional write, one send."""

import json
import os
import uuid
from http.client import HTTPConnection
from types import SimpleNamespace
from typing import Any

import boto3
from slack_bolt import App
from slack_bolt.adapter.aws_lambda import SlackRequestHandler
from slack_bolt.authorization import AuthorizeResult

dynamodb = boto3.client("dynamodb")
sqs = boto3.client("sqs")
installation = AuthorizeResult(enterprise_id=None, team_id="T1", bot_token="xoxb-test")
app = App(authorize=lambda: installation, process_before_response=True)


@app.event("app_mention")
def admit(body: dict[str, Any]) -> None:
    ticket = uuid.uuid4()
    dynamodb.update_item(
        TableName=os.environ["COUNTERS_TABLE"],
        Key={"pk": {"S": "global#0"}},
        UpdateExpression="ADD in_flight :one, holders :tickets",
        ConditionExpression="attribute_not_exists(in_flight) OR in_flight < :cap",
        ExpressionAttributeValues={
            ":one": {"N": "1"},
            ":cap": {"N": "48"},
            ":tickets": {"BS": [ticket.bytes]},
        },
    )
    sqs.send_message(
        QueueUrl=os.environ["QUEUE_URL"],
        MessageBody=json.dumps(body),
        MessageGroupId=body["event"]["channel"],
        MessageDeduplicationId=ticket.hex,
    )


# The least that a runtime can be, so that none of the peer's time is a real runtime's.
handler = SlackRequestHandler(app)
runtime = HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
while True:
    runtime.request("GET", "/2018-06-01/runtime/invocation/next")
    invocation = runtime.getresponse()
    request = invocation.headers["lambda-runtime-aws-request-id"]
    context = SimpleNamespace(
        function_name="f", invoked_function_arn="", aws_request_id=request, log_stream_name=""
    )
    answer = json.dumps(handler.handle(json.load(invocation), context)).encode()
    runtime.request("POST", f"/2018-06-01/runtime/invocation/{request}/response", answer)
    runtime.getresponse().read()
