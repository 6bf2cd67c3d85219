// The ingress's job in Bolt for JavaScript: verify, one conditional write, one send.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { DynamoDBClient, UpdateItemCommand } from "@aws-sdk/client-dynamodb";
import { SQSClient, SendMessageCommand } from "@aws-sdk/client-sqs";
import bolt from "@slack/bolt";

const dynamodb = new DynamoDBClient();
// The canned replies have no checksum.
const sqs = new SQSClient({ md5: false, useQueueUrlAsEndpoint: false });
const receiver = new bolt.AwsLambdaReceiver({ signingSecret: process.env.SLACK_SIGNING_SECRET ?? "" });
const app = new bolt.App({ receiver, authorize: async () => ({ botToken: "xoxb-test" }) });

app.event("app_mention", async ({ body, event }) => {
  const ticket = randomBytes(16);
  await dynamodb.send(
    new UpdateItemCommand({
      TableName: process.env.COUNTERS_TABLE,
      Key: { pk: { S: "global#0" } },
      UpdateExpression: "ADD in_flight :one, holders :tickets",
      ConditionExpression: "attribute_not_exists(in_flight) OR in_flight < :cap",
      ExpressionAttributeValues: { ":one": { N: "1" }, ":cap": { N: "48" }, ":tickets": { BS: [ticket] } },
    }),
  );
  await sqs.send(
    new SendMessageCommand({
      QueueUrl: process.env.QUEUE_URL,
      MessageBody: JSON.stringify(body),
      MessageGroupId: event.channel,
      MessageDeduplicationId: ticket.toString("hex"),
    }),
  );
});

/**
 * The least that a runtime can be, so that none of the peer's time is a real runtime's.
 * @param {string} path
 * @param {string} [body]
 */
async function runtime(path, body) {
  const url = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation/${path}`;
  const [response] = await once(request(url, { method: body ? "POST" : "GET" }).end(body), "response");
  return { id: response.headers["lambda-runtime-aws-request-id"], payload: await text(response) };
}

const handler = await receiver.start();
for (;;) {
  const { id, payload } = await runtime("next");
  await runtime(`${id}/response`, JSON.stringify(await handler(JSON.parse(payload), {})));
}
