import { RetryLater } from "./errors.js";
import { post } from "./post.js";
import { GatedRun } from "./run.js";

const TIME_TO_SHOW_MS = 5000;

/**
 * Every receiver calls `processEvent`, once it has checked the signature. `handleError` sees each
 * failure, even one that the app's own error handler goes on to swallow.
 *
 * @param {any} app
 */
export function gateBolt(app) {
  if (typeof app?.processEvent !== "function" || typeof app.handleError !== "function") {
    throw new TypeError("gateBolt takes a Bolt App");
  }
  const [processEvent, handleError] = [app.processEvent.bind(app), app.handleError.bind(app)];
  /** @type {WeakMap<object, { signal: AbortSignal, errors: unknown[] }>} */
  const byBody = new WeakMap();

  app.handleError = async (/** @type {{ error: any, body: object }} */ args) => {
    const gated = byBody.get(args.body);
    // Bolt bundles the errors of several listeners.
    gated?.errors.push(...(args.error?.originals ?? [args.error]));
    // Neither is a failure for the app to tell its user of.
    if (gated && (gated.signal.aborted || args.error instanceof RetryLater)) return;
    await handleError(args);
  };

  app.processEvent = async (/** @type {{ body: any, ack: () => Promise<void> }} */ event) => {
    const run = GatedRun.of(event.body);
    if (!run) return processEvent(event);
    // Slack had its answer from the gate, which need not now wait for a slow `authorize`.
    await event.ack();
    let isAcknowledged = false;
    const ack = async (/** @type {unknown} */ answer) => {
      isAcknowledged = true;
      await showAnswer(event.body, answer);
    };
    /** @type {unknown[]} */
    const errors = [];
    byBody.set(event.body, { signal: run.signal, errors });
    const work = run.enter(() => processEvent({ ...event, ack }));
    const judged = work.finally(() => {
      if (errors.length > 0) throw errors[0];
    });
    await run.report(judged.then(() => (isAcknowledged ? "done" : "unhandled")));
    return work;
  };
  return app;
}

/**
 * If the gate relayed what a command passes to `ack`, a quick reply could overtake it.
 *
 * @param {{ command?: string, response_url?: string }} body
 * @param {any} answer
 */
async function showAnswer({ command, response_url }, answer) {
  const message = typeof answer === "string" ? { text: answer } : answer;
  const hasContent = message?.text || message?.blocks?.length || message?.attachments?.length;
  if (!command || !response_url || !hasContent) return;
  const content = { body: JSON.stringify(message), headers: { "content-type": "application/json" } };
  const isFinal = (/** @type {number} */ status) => status < 500 && status !== 429;
  const shown = await post(response_url, content, { what: "ack's text", withinMs: TIME_TO_SHOW_MS, isFinal });
  if (shown && shown.status !== 200) console.warn(`tidegate: Slack refused ack's text (${shown.status})`);
}
