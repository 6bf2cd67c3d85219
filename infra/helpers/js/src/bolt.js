import { PermanentFailure, RetryLater, RunRefused } from "./errors.js";
import { apologize, hasApology, SLACK_NOTICE } from "./notices.js";
import { asJson, post } from "./post.js";
import { GatedRun } from "./run.js";
import { Host } from "./shutdown.js";

const TIME_TO_SHOW_MS = 5000;
/** Each listener's chain begins with two of Bolt's own middleware: for its kind, and for its name. */
const MATCHERS = 2;

/**
 * @typedef {(args: any) => Promise<void>} Middleware
 *
 * @typedef {object} Delivery What has become of one request inside Bolt.
 * @property {GatedRun} run
 * @property {unknown[]} errors
 * @property {unknown} [client] The installation's, once `authorize` has found it.
 * @property {boolean} [hasPassedMiddleware]
 * @property {boolean} [isHeard] Whether a listener has run, or has had the chance and declined.
 */

/** @type {WeakMap<object, Delivery>} By the request's body, which Bolt gives to every middleware. */
const deliveries = new WeakMap();
/** @type {WeakSet<object>} */
const gatedApps = new WeakSet();

/**
 * Every receiver calls `processEvent`, once it has checked the signature. `handleError` sees each
 * failure, even one that the app's own error handler goes on to swallow.
 *
 * @param {any} app
 * @param {import("../index.js").ShutdownOptions} [options]
 */
export function gateBolt(app, options) {
  const hasMethods = typeof app?.processEvent === "function" && typeof app.handleError === "function";
  if (!hasMethods || !Array.isArray(app.middleware) || !Array.isArray(app.listeners)) {
    throw new TypeError("gateBolt takes a Bolt App");
  }
  if (gatedApps.has(app)) return app;
  gatedApps.add(app);
  const host = new Host(options);
  const canAnswer503 = answerRefusalsWith503(app.receiver);
  const [processEvent, handleError] = [app.processEvent.bind(app), app.handleError.bind(app)];
  stopWith(app, host);
  // It goes first, so that a middleware which filters events cannot keep a person from being told.
  app.middleware.unshift(afterAuthorize(app));
  app.listeners.push([afterMiddleware]);

  app.handleError = async (/** @type {{ error: any, body: object }} */ args) => {
    const delivery = deliveries.get(args.body);
    // Bolt bundles the errors of several listeners.
    /** @type {unknown[]} */
    const errors = (args.error?.originals ?? [args.error]).map(unwrapped);
    delivery?.errors.push(...errors);
    if (!delivery || errors.some((error) => delivery.run.isFailure(error))) await handleError(args);
  };

  app.processEvent = async (/** @type {{ body: any, ack: () => Promise<void> }} */ event) => {
    const run = GatedRun.of(event.body, host);
    if (!run) return processEvent(event);
    if (!(await run.begin())) {
      if (!canAnswer503) await run.putOff();
      throw new RunRefused();
    }
    /** @type {Delivery} */
    const delivery = { run, errors: [] };
    deliveries.set(event.body, delivery);
    const ack = async (/** @type {unknown} */ answer) => {
      // A `response_url` takes only five posts, and the real answer needs one.
      if (!run.grant.was_acknowledged && (await showAnswer(event.body, answer))) run.hasAcknowledged = true;
    };
    const work = run.enter(async () => {
      app.listeners.forEach(watchListener);
      // Slack had its answer from the gate, which need not now wait for a slow `authorize`.
      await event.ack();
      await processEvent({ ...event, ack });
    });
    await run.report(judge(work, delivery, event.body));
    return work;
  };
  return app;
}

/**
 * @param {Promise<void>} work
 * @param {Delivery} delivery
 * @param {any} body
 * @returns {Promise<import("./run.js").Verdict>}
 */
async function judge(work, delivery, body) {
  await work.catch((error) => delivery.errors.push(error));
  const { errors, client, isHeard, hasPassedMiddleware } = delivery;
  if (hasApology(body) && !isHeard && (client || body.event.response_url)) return apologize(body, () => client);
  if (errors.length > 0) throw errors[0];
  // A middleware that does not call `next` has dealt with the request, as Bolt's `Assistant` does.
  return isHeard || (client && !hasPassedMiddleware) ? "done" : "unhandled";
}

/**
 * @param {any} app
 * @returns {Middleware}
 */
function afterAuthorize(app) {
  return async (args) => {
    const delivery = deliveries.get(args.body);
    if (!delivery) return args.next();
    delivery.client = args.client;
    delivery.run.signal.throwIfAborted();
    if (!hasApology(args.body) || (await listensForNotices(app, args))) await args.next();
  };
}

/** @type {Middleware} A listener for everything, which runs if each global middleware called `next`. */
async function afterMiddleware({ body }) {
  const delivery = deliveries.get(body);
  if (delivery) delivery.hasPassedMiddleware = true;
}

/**
 * A listener for every event, such as one that logs, would tell nobody, so it does not count.
 *
 * @param {{ listeners: Middleware[][] }} app
 * @param {object} args
 */
async function listensForNotices(app, args) {
  const matches = async (/** @type {Middleware[]} */ chain, /** @type {string} */ type) => {
    let passed = 0;
    const probe = { ...args, event: { type }, context: {}, next: async () => void passed++ };
    for (const [index, matcher] of chain.slice(0, MATCHERS).entries()) if (passed === index) await matcher(probe);
    return passed === MATCHERS;
  };
  for (const chain of app.listeners.filter((chain) => chain.length > MATCHERS)) {
    if ((await matches(chain, SLACK_NOTICE)) && !(await matches(chain, "no_such_event"))) return true;
  }
  return false;
}

/**
 * Bolt does not say whether any listener ran, so each one's chain is given middleware that do.
 *
 * @param {Middleware[]} chain
 */
function watchListener(chain) {
  if (chain.length <= MATCHERS || chain.includes(beforeListener)) return;
  chain.splice(-1, 0, beforeListener);
  chain.splice(MATCHERS, 0, afterMatchers);
}

/**
 * A listener's middleware may turn a command or a click away on purpose, and its user must not then
 * be told that nothing listens. An event's are filters, such as the pattern of `app.message`.
 *
 * @type {Middleware}
 */
async function afterMatchers({ body, next }) {
  const delivery = deliveries.get(body);
  if (delivery && !body.event) delivery.isHeard = true;
  await next();
}

/** @type {Middleware} */
async function beforeListener({ body, next }) {
  const delivery = deliveries.get(body);
  delivery?.run.signal.throwIfAborted();
  if (delivery) delivery.isHeard = true;
  await next();
}

/**
 * Bolt's own receivers answer 500 to an error, which would spend an attempt. Gives whether this is one.
 *
 * @param {any} receiver
 */
function answerRefusalsWith503(receiver) {
  const handleError = receiver?.processEventErrorHandler;
  if (typeof handleError !== "function") return false;
  receiver.processEventErrorHandler = async (/** @type {any} */ args) => {
    if (!(args.error instanceof RunRefused)) return handleError.call(receiver, args);
    if (!args.response.headersSent) args.response.writeHead(503).end();
    return true;
  };
  return true;
}

/**
 * @param {any} app
 * @param {Host} host
 */
function stopWith(app, host) {
  const [start, stop] = [app.start.bind(app), app.stop.bind(app)];
  app.start = (/** @type {unknown[]} */ ...args) => {
    host.restart();
    return start(...args);
  };
  app.stop = async (/** @type {unknown[]} */ ...args) => {
    const drained = host.stop();
    try {
      return await stop(...args);
    } finally {
      await drained;
    }
  };
}

/**
 * Bolt, and its OAuth installer too, wrap what `authorize` throws in an error of their own.
 *
 * @param {any} error
 */
function unwrapped(error) {
  let inner = error;
  while (inner?.original instanceof Error && inner.original !== inner) inner = inner.original;
  return inner instanceof RetryLater || inner instanceof PermanentFailure ? inner : error;
}

/**
 * If the gate relayed what a command passes to `ack`, a quick reply could overtake it. Gives whether
 * the text may have been shown.
 *
 * @param {{ command?: string, response_url?: string }} body
 * @param {any} answer
 */
async function showAnswer({ command, response_url }, answer) {
  const message = typeof answer === "string" ? { text: answer } : answer;
  const hasContent = message?.text || message?.blocks?.length || message?.attachments?.length;
  if (!command || !response_url || !hasContent) return false;
  const content = asJson(JSON.stringify(message));
  const shown = await post(response_url, content, { what: "ack's text", withinMs: TIME_TO_SHOW_MS });
  if (shown && shown.status !== 200) console.warn(`tidegate: Slack refused ack's text (${shown.status})`);
  return !shown || shown.status === 200;
}
