// An app on Vercel's Chat SDK, with its default settings.

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { createSlackAdapter } from "@chat-adapter/slack";
import { createMemoryState } from "@chat-adapter/state-memory";
import { Chat } from "chat";
import { currentRun, gateChat, PermanentFailure } from "tidegate";
import { address, work } from "./work.js";

const slack = createSlackAdapter({
  botToken: "xoxb-test",
  signingSecret: process.env.SLACK_SIGNING_SECRET,
  apiUrl: process.env.SLACK_API_URL,
});
const chat = new Chat({ userName: "kettle", adapters: { slack }, state: createMemoryState(), logger: "error" });
const webhook = gateChat(chat.webhooks.slack);

chat.onNewMention(async (thread, message) => {
  const lines = currentRun().burst.map((/** @type {any} */ body) => body.event.text);
  if (lines.length === 0) return work(message.text);
  if (lines.includes("fail")) throw new PermanentFailure("no");
  await thread.post(`heard ${lines.join(", ")}`);
});
chat.onDirectMessage((_thread, message) => work(message.text));

// It has no `ack`, so it says both things itself.
chat.onSlashCommand("/kettle", async ({ channel }) => {
  await channel.post("Working on it");
  await channel.post("The answer");
});

// It answers when the handler returns.
chat.onModalSubmit("add_plant", async () => void work("work 4"));

createServer(async (incoming, outgoing) => {
  const headers = /** @type {Record<string, string>} */ (incoming.headers);
  const body = await buffer(incoming);
  const response = await webhook(new Request("http://127.0.0.1/", { method: "POST", headers, body }));
  outgoing.writeHead(response.status, Object.fromEntries(response.headers)).end(await response.text());
}).listen(address);
