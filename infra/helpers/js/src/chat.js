import { findChatClasses } from "./chat-class.js";
import { Delivery } from "./chat-delivery.js";
import { DELIVERY, hookChat } from "./chat-hooks.js";
import { parseBody } from "./grant.js";
import { GatedRun } from "./run.js";
import { Host } from "./shutdown.js";

const NO_CHAT =
  "tidegate: gateChat could not reach this webhook's Chat, so stops, notices and deploys will not work fully. " +
  "Pass it in: gateChat(chat.webhooks.slack, { chat })";

/**
 * Chat SDK checks the signature, answers, and gives its work to `waitUntil`.
 *
 * @param {(request: Request, options?: object) => Promise<Response>} webhook
 * @param {import("../index.js").ChatOptions} [options]
 */
export function gateChat(webhook, { chat, ...hostOptions } = {}) {
  const host = new Host(hostOptions);
  const targets = chat ? Promise.resolve([chat]) : findChatClasses().then((all) => all.map((Chat) => Chat.prototype));
  const hooked = targets.then((all) => all.forEach(hookChat));
  let hasNoHooks = false;

  /**
   * @param {Request} request
   * @param {import("../index.js").BackgroundOptions} [options]
   */
  return async (request, options) => {
    const body = parseBody(await request.clone().text());
    const run = GatedRun.of(body, host);
    if (!run) return webhook(request, options);
    // With no hooks, nothing could keep the handlers from starting.
    if (hasNoHooks && host.isClosed) return refusal();
    await hooked;

    const delivery = new Delivery(run, body);
    const gated = {
      ...options,
      // The body of a burst that failed can be the next one's too.
      ...((run.grant.is_retry || run.view.burst.length > 0) && { deduplicate: false }),
      propagateHandlerErrors: true,
      waitUntil: (/** @type {Promise<unknown>} */ task) => delivery.add(task),
      [DELIVERY]: delivery,
    };
    const answer = run.enter(() => webhook(request, gated));
    const [result] = await Promise.allSettled([answer]);
    // Only an adapter that has taken the request shows that its callback URL is the gate's.
    if (!delivery.isVerified && !(result.status === "fulfilled" && result.value.ok)) return answer;

    if (!delivery.hasReachedChat && !hasNoHooks) console.warn(NO_CHAT);
    hasNoHooks = !delivery.hasReachedChat;
    if (!(await delivery.begin())) return refusal();
    delivery.add(answer);
    const reported = run.report(delivery.finish());
    options?.waitUntil?.(reported);
    return answer;
  };
}

const refusal = () => new Response(null, { status: 503 });
