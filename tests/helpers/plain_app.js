// An app with no framework. With the argument `answers-first`, it uses the older form, `runGated`.

import { createHmac } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { runGated, startGated } from "tidegate";
import { address, has, listenForSignals, mark, options, work } from "./work.js";

const secret = process.env.SLACK_SIGNING_SECRET ?? "";

listenForSignals("before");
listenForSignals("after");
const onNotice = has("notices") ? () => mark("noticed") : undefined;

createServer(async (request, response) => {
  const sent = await text(request);
  const { "x-slack-request-timestamp": time, "x-slack-signature": signature } = request.headers;
  const digest = createHmac("sha256", secret).update(`v0:${time}:${sent}`).digest("hex");
  if (signature !== `v0=${digest}`) return void response.writeHead(401).end();
  const body = JSON.parse(sent);
  const handle = async () => {
    if (body.event.type === "app_mention") await work(body.event.text);
  };
  if (has("answers-first")) {
    response.end();
    runGated(body, handle, options).catch(() => {});
  } else {
    response.writeHead(await startGated(body, handle, { ...options, onNotice })).end();
  }
}).listen(address);
