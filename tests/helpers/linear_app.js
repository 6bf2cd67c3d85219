// An agent on Linear's own webhook handler.

import { createServer } from "node:http";
import { LinearWebhookClient } from "@linear/sdk/webhooks";
import { gateLinear } from "tidegate";
import { address, work } from "./work.js";

const handler = gateLinear(new LinearWebhookClient(process.env.LINEAR_WEBHOOK_SECRET ?? "").createHandler());

handler.on("AgentSessionEvent", async ({ agentActivity }) => {
  if (agentActivity && agentActivity.signal !== "stop") await work(agentActivity.content.body);
});

createServer(handler).listen(address);
