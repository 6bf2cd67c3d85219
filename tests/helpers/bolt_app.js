// A Bolt for JavaScript app with its default settings. With the argument `express`, it has its own receiver,
// and with `twice`, a mistake.

import bolt from "@slack/bolt";
import { gateBolt } from "tidegate";
import { address, work } from "./work.js";

const signingSecret = process.env.SLACK_SIGNING_SECRET ?? "";
const receiver = process.argv[2] === "express" ? new bolt.ExpressReceiver({ signingSecret }) : undefined;
const clientOptions = { slackApiUrl: process.env.SLACK_API_URL };
const app = new bolt.App({ token: "xoxb-test", signingSecret, receiver, clientOptions });
gateBolt(app);
if (process.argv[2] === "twice") gateBolt(app);

// As many apps' do, it swallows the error.
app.error(async (error) => console.log(`the app's handler saw: ${error.message}`));

app.event("app_mention", ({ event }) => work(event.text));

app.command("/kettle", async ({ ack, respond }) => {
  await ack("Working on it");
  await respond("The answer");
});

app.view("add_plant", async ({ ack }) => {
  await ack();
  await work("work 4");
});

await app.start(address);
