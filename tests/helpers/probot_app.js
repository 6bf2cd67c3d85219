// A GitHub App, on Probot's own server or on Octokit's middleware.

import { createServer } from "node:http";
import { createNodeMiddleware, Webhooks } from "@octokit/webhooks";
import { gateProbot } from "tidegate";
import { withoutMention } from "./agent.js";
import { baseUrl, secret, settings } from "./github_app.js";
import { address, has, listenForSignals, mark, options, work } from "./work.js";

/** @param {any} app */
function listen(app) {
  listenForSignals("after");
  if (has("shows")) return app.onAny((/** @type {any} */ { id, name }) => mark("got", { id, name }));
  app.on("issue_comment.created", (/** @type {any} */ { payload }) => work(withoutMention(payload.comment.body)));
  app.on("installation.deleted", () => mark("uninstalled"));
  if (has("notices")) app.on("tidegate_notice", () => mark("noticed"));
  if (has("catch-all")) app.onAny(() => {});
}

listenForSignals("before");
if (has("octokit")) {
  const { Octokit } = await import("@octokit/core");
  const clientFor = () => new Octokit({ baseUrl, auth: "own" });
  const webhooks = gateProbot(new Webhooks({ secret }), { ...options, clientFor });
  listen(webhooks);
  createServer(createNodeMiddleware(webhooks)).listen(address);
} else {
  const { Probot, Server } = await import("probot");
  if (has("middleware")) {
    const probot = gateProbot(new Probot(settings()), options);
    listen(probot);
    createServer(await probot.getNodeMiddleware()).listen(address);
  } else {
    const server = new Server({ Probot: Probot.defaults(settings()), ...address });
    await server.load((app) => listen(gateProbot(app, options)));
    await server.start();
  }
}
