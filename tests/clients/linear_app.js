// An app on Linear's own webhook verifier, which refuses whatever is over 60 s old. It puts off
// each event's first run for longer than that.

import { createServer } from "node:http";
import { LinearWebhookClient } from "@linear/sdk/webhooks";

const verifier = new LinearWebhookClient(process.env.LINEAR_WEBHOOK_SECRET ?? "").createHandler();

const putOff = new Set();

createServer((request, response) => {
  const event = request.headers["x-tidegate-event"];
  if (request.headers["x-tidegate-attempt"] === "1" && !putOff.has(event)) {
    putOff.add(event);
    response.writeHead(503, { "retry-after": "62" }).end();
  } else {
    verifier(request, response);
  }
}).listen({ host: "127.0.0.1", port: Number(process.env.PORT) });
