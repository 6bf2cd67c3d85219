import { allDone, GatedRun, parseJson } from "./run.js";

/**
 * Chat SDK checks the signature, answers, and gives its work to `waitUntil`.
 *
 * @param {(request: Request, options?: object) => Promise<Response>} webhook
 */
export function gateChat(webhook) {
  /**
   * @param {Request} request
   * @param {import("../index.js").BackgroundOptions} [options]
   */
  return async (request, options) => {
    const run = GatedRun.of(payloadOf(await request.clone().text()));
    if (!run) return webhook(request, options);
    /** @type {Promise<unknown>[]} */
    const tasks = [];
    const gated = {
      ...options,
      // It would take another attempt for a duplicate. On the first, that is how it merges twins.
      ...(run.isRetry && { deduplicate: false }),
      propagateHandlerErrors: true,
      waitUntil: (/** @type {Promise<unknown>} */ task) => {
        tasks.push(task);
        task.catch(() => {}); // Chat SDK has logged it.
      },
    };
    const response = await run.enter(() => webhook(request, gated));
    // Only now is the callback URL known to be the gate's.
    if (response.ok) {
      const reported = run.report(allDone(tasks));
      options?.waitUntil?.(reported);
    }
    return response;
  };
}

/** @param {string} body */
function payloadOf(body) {
  if (body.trimStart().startsWith("{")) return parseJson(body);
  const form = Object.fromEntries(new URLSearchParams(body));
  return form.payload ? parseJson(form.payload) : form;
}
