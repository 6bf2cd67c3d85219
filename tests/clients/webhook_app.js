// An app on the reference library for Standard Webhooks. It checks both sets of names.

import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";

const webhook = new Webhook(process.env.WEBHOOK_SECRET ?? "");

createServer(async (request, response) => {
  const body = await text(request);
  const under = (/** @type {string} */ prefix) =>
    Object.fromEntries(["id", "timestamp", "signature"].map((it) => [`webhook-${it}`, String(request.headers[`${prefix}-${it}`])]));
  try {
    webhook.verify(body, under("svix"));
    const { data } = /** @type {any} */ (webhook.verify(body, under("webhook")));
    console.log(`verified ${request.headers["webhook-id"]} ${request.headers["x-tidegate-tenant"]} ${data.text}`);
    response.end();
  } catch {
    response.writeHead(401).end();
  }
}).listen({ host: "127.0.0.1", port: Number(process.env.PORT) });
