// An app on Vercel's Chat SDK for many installations, with its default settings. It serves Slack, or with the
// argument `linear`, Linear.

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { createMemoryState } from "@chat-adapter/state-memory";
import { Chat } from "chat";
import { currentRun, gateChat, PermanentFailure } from "tidegate";
import { address, has, listenForSignals, options, tokenFor, work } from "./work.js";

const state = createMemoryState();

async function slack() {
  const { createSlackAdapter } = await import("@chat-adapter/slack");
  const getInstallation = async (/** @type {string} */ team) => {
    const botToken = await tokenFor(team);
    return botToken ? { botToken, botUserId: "U0KETTLEBT" } : null;
  };
  return createSlackAdapter({
    ...(has("one-workspace") ? { botToken: "xoxb-only" } : { installationProvider: { getInstallation } }),
    signingSecret: process.env.SLACK_SIGNING_SECRET,
    apiUrl: process.env.SLACK_API_URL,
  });
}

async function linear() {
  const { createLinearAdapter } = await import("@chat-adapter/linear");
  // This adapter keeps its installations in the state.
  const get = state.get.bind(state);
  state.get = /** @type {any} */ (
    async (/** @type {string} */ key) => {
      if (!key.startsWith("linear:installation:")) return get(key);
      const organizationId = key.split(":")[2];
      const accessToken = await tokenFor(organizationId);
      return accessToken ? { accessToken, organizationId, botUserId: "bot", expiresAt: null } : null;
    }
  );
  const apiUrl = `${process.env.SLACK_API_URL}graphql`;
  return createLinearAdapter({ clientId: "id", clientSecret: "secret", mode: "agent-sessions", apiUrl });
}

const name = has("linear") ? "linear" : "slack";
const adapters = { [name]: await (has("linear") ? linear() : slack()) };
const chat = new Chat({ userName: "kettle", adapters, state, logger: "silent" });

listenForSignals("before", () => chat.shutdown());
const webhook = gateChat(chat.webhooks[name], has("instance") ? { ...options, chat } : options);
listenForSignals("after", () => chat.shutdown());

chat.onNewMention(async (thread, message) => {
  const lines = currentRun().burst.map((/** @type {any} */ body) => body.event.text);
  if (lines.length === 0) return work(message.text, thread);
  if (lines.includes("fail")) throw new PermanentFailure("no");
  await thread.post(`heard ${lines.join(", ")}`);
});
chat.onDirectMessage((thread, message) => work(message.text, thread));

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
