// A Bolt for JavaScript app with many installations, which reads bursts and words its own notices.

import { setTimeout as sleep } from "node:timers/promises";
import bolt from "@slack/bolt";
import { gateBolt, PermanentFailure } from "tidegate";

const app = new bolt.App({
  signingSecret: process.env.SLACK_SIGNING_SECRET ?? "",
  clientOptions: { slackApiUrl: process.env.SLACK_API_URL },
  authorize: async ({ teamId, enterpriseId, isEnterpriseInstall }) => ({
    botToken: `xoxb-${isEnterpriseInstall ? enterpriseId : teamId}`,
    botId: "B1",
    botUserId: "U0KETTLEBT",
  }),
});
gateBolt(app);

app.event("app_mention", async ({ body, event, say }) => {
  /** @type {string[]} */
  const lines = (body.tidegate?.burst ?? [body]).map((/** @type {any} */ it) => it.event.text);
  if (lines.includes("fail")) throw new PermanentFailure("no");
  if (lines.includes("slow")) await sleep(4000);
  await say({ text: `heard ${lines.join(", ")}`, thread_ts: event.thread_ts ?? event.ts });
});

app.command("/kettle", async ({ ack }) => {
  await ack();
  throw new PermanentFailure("no");
});

app.event("tidegate_notice", async (/** @type {any} */ { event, client }) => {
  const text = `notice ${event.notice}`;
  await client.chat.postMessage({ channel: event.channel, thread_ts: event.thread_ts, text });
});

await app.start({ host: "127.0.0.1", port: Number(process.env.PORT) });
