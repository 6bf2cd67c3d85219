// A Bolt for JavaScript app for many workspaces, with its default settings.

import bolt from "@slack/bolt";
import { gateBolt, RetryLater } from "tidegate";
import { address, has, listenForSignals, mark, options, tokenFor, work } from "./work.js";

const signingSecret = process.env.SLACK_SIGNING_SECRET ?? "";

function receiver() {
  if (has("express")) return new bolt.ExpressReceiver({ signingSecret });
  if (!has("own-receiver")) return undefined;
  // The helper can see nothing of it but Bolt's interface.
  const http = new bolt.HTTPReceiver({ signingSecret });
  return { init: http.init.bind(http), start: http.start.bind(http), stop: http.stop.bind(http) };
}

const app = new bolt.App({
  signingSecret,
  receiver: receiver(),
  clientOptions: { slackApiUrl: process.env.SLACK_API_URL },
  authorize: async ({ teamId }) => {
    const botToken = await tokenFor(teamId);
    if (!botToken) throw new Error("no such installation");
    return { botToken, botId: "B1", botUserId: "U0KETTLEBT" };
  },
});

// It keeps out strangers, and events that it does not know.
app.use(async ({ body, context, next, ...rest }) => {
  const isUnknown = has("filter") && "event" in body && body.event.type !== "app_mention";
  if (context.userId !== "USTRANGER" && !isUnknown) return next();
  mark("filtered");
  if ("command" in body) await /** @type {any} */ (rest).ack("Members only");
});

listenForSignals("before", () => app.stop());
gateBolt(app, options);
if (has("twice")) gateBolt(app);
listenForSignals("after", () => app.stop());

// As many apps' do, it swallows the error.
app.error(async () => mark("failed"));

app.event("app_mention", ({ event }) => work(event.text));
app.event("app_uninstalled", async () => mark("uninstalled"));
app.message("a keyword", async () => mark("matched"));
if (has("notices")) app.event("tidegate_notice", async () => mark("noticed"));
if (has("catch-all")) app.event(/.*/, async () => {});

let postponements = 4;
app.command("/kettle", async ({ ack, command, respond }) => {
  await ack("Working on it");
  if (command.text === "postpone" && postponements-- > 0) throw new RetryLater(0);
  await respond("The answer");
});

const forAdmins = async () => mark("filtered");
app.command("/admin", forAdmins, ({ ack }) => ack("Done"));

app.view("add_plant", async ({ ack }) => {
  await ack();
  await work("work 4");
});

await app.start(address);
