// An agent for many organisations, on Linear's own webhook handler.

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { LinearWebhookClient } from "@linear/sdk/webhooks";
import { gateLinear } from "tidegate";
import { address, has, listenForSignals, mark, options, tokenFor, work } from "./work.js";

/** @param {string} organizationId */
async function clientFor(organizationId) {
  // It takes a second to load, and few tests need it.
  const { LinearClient } = await import("@linear/sdk");
  const accessToken = await tokenFor(organizationId);
  return accessToken ? new LinearClient({ accessToken, apiUrl: `${process.env.SLACK_API_URL}graphql` }) : undefined;
}

listenForSignals("before");
const webhooks = new LinearWebhookClient(process.env.LINEAR_WEBHOOK_SECRET ?? "");
const handler = gateLinear(webhooks.createHandler(), { ...options, clientFor });
listenForSignals("after");

if (!has("no-listener")) {
  handler.on("AgentSessionEvent", async ({ agentActivity }) => {
    if (agentActivity && agentActivity.signal !== "stop") await work(agentActivity.content.body);
  });
}
handler.on("OAuthApp", () => mark("uninstalled"));
if (has("notices")) handler.on(/** @type {any} */ ("TidegateNotice"), () => mark("noticed"));
if (has("catch-all")) handler.on("*", () => {});

/** @type {import("node:http").RequestListener} As a host of the Fetch API calls it. */
const byFetch = async (incoming, outgoing) => {
  const headers = /** @type {Record<string, string>} */ (incoming.headers);
  const body = await buffer(incoming);
  const response = await handler(new Request("http://127.0.0.1/", { method: "POST", headers, body }));
  outgoing.writeHead(response.status).end();
};

createServer(has("fetch") ? byFetch : handler).listen(address);
