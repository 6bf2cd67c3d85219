// An ordinary Bolt for JavaScript app. With the argument `lambda`, it serves Lambda's Invoke API.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import bolt from "@slack/bolt";

const signingSecret = process.env.SLACK_SIGNING_SECRET ?? "";
const address = { host: "127.0.0.1", port: Number(process.env.PORT) };
const lambda = process.argv[2] === "lambda" ? new bolt.AwsLambdaReceiver({ signingSecret }) : undefined;

// What a token store does on its first lookup: FIRST_LOOKUP is `slow` or `throws`.
let trouble = process.env.FIRST_LOOKUP;
async function authorize() {
  const now = trouble;
  trouble = undefined;
  if (now === "throws") throw new Error("the token store is down");
  if (now === "slow") await sleep(3500);
  return { botToken: "xoxb-test", botId: "B1", botUserId: "U0KETTLEBT" };
}

const app = new bolt.App({
  authorize,
  signingSecret,
  clientOptions: { slackApiUrl: process.env.SLACK_API_URL },
  // Answer after the listener has finished, so that the slot is held while it works.
  processBeforeResponse: true,
  receiver: lambda,
});

app.event("app_mention", async ({ event, say }) => {
  await sleep(4000);
  await say({ text: "slow answer", thread_ts: event.ts });
});

app.event("reaction_added", async () => {
  console.log("run began");
  await sleep(1000);
  console.log(`run ended at ${Date.now()}`);
});

app.command("/kettle", ({ ack, command }) => ack(`heard ${command.text}`));

app.view("add_plant", ({ ack }) => ack({ response_action: "errors", errors: { plant: "taken" } }));

if (lambda) {
  const handler = await lambda.start();
  createServer(async (request, response) => {
    const event = /** @type {Parameters<typeof handler>[0]} */ (await json(request));
    response.end(JSON.stringify(await handler(event, {})));
  }).listen(address);
} else {
  await app.start(address);
}
