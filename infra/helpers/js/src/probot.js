// For Probot, and for the `Webhooks` of Octokit that it is built on.

import { RunRefused } from "./errors.js";
import { parseJson } from "./grant.js";
import { apologize, GITHUB_NOTICE, hasApology } from "./notices.js";
import { GatedRun } from "./run.js";
import { Host } from "./shutdown.js";

/**
 * Octokit's middleware answers 202 after 9 s, and from then on nobody hears of a failure. Behind a
 * gate it is answered when the run is confirmed, and the listeners work in the background.
 *
 * @param {any} app
 * @param {import("../index.js").ProbotOptions} [options]
 */
export function gateProbot(app, { clientFor = (id) => app.auth?.(id), waitUntil, ...options } = {}) {
  const host = new Host(options);
  const hearsNotice = watchForListeners(app);

  /** @param {any} webhooks */
  const gate = (webhooks) => {
    const ungated = webhooks.verifyAndReceive;
    /** @param {{ id: string, name: string, payload: string, signature: string }} request */
    webhooks.verifyAndReceive = async (request) => {
      const payload = parseJson(request.payload);
      const run = GatedRun.of(payload, host);
      // Octokit has its own way to refuse a wrong signature.
      if (!run || !(await isSigned(webhooks, request))) return ungated(request);
      if (!(await run.begin())) throw refusal();

      // Probot logs a failed event whole, and this holds the run's URL.
      delete payload.tidegate;
      const work = run.enter(() =>
        hasApology(payload) && !hearsNotice(payload.action)
          ? apologize(payload, () => clientFor(payload.installation?.id))
          : callListeners(webhooks, { id: request.id, name: request.name, payload }),
      );
      const reported = run.report(work);
      waitUntil?.(reported);
    };
  };
  if (app.verifyAndReceive) gate(app);
  else if (app.webhooks) gate(app.webhooks);
  // A new Probot has none yet, and serves no request until it has. It logs its own failure to start.
  else app.ready().then(() => gate(app.webhooks), () => {});
  return app;
}

/** The middleware answers with the status of the first error in this, and logs it. */
function refusal() {
  const error = Object.assign(new RunRefused(), { status: 503 });
  return new AggregateError([error], `tidegate: ${error.message}. The gate will try again`);
}

/**
 * @param {any} webhooks
 * @param {{ payload: string, signature: string }} request
 * @returns {Promise<boolean>}
 */
const isSigned = (webhooks, { payload, signature }) => webhooks.verify(payload, signature).catch(() => false);

/**
 * @param {any} webhooks
 * @param {{ id: string, name: string, payload: unknown }} event
 * @returns {Promise<import("./run.js").Verdict>}
 */
async function callListeners(webhooks, event) {
  const received = webhooks.receive(event);
  // Octokit keeps its listeners private. With none for an event, its promise is resolved already.
  const verdict = await Promise.race([received.then(() => "unhandled"), Promise.resolve().then(() => "done")]);
  try {
    await received;
  } catch (error) {
    // It gathers what each listener threw.
    throw error instanceof AggregateError ? error.errors[0] : error;
  }
  return verdict;
}

/**
 * Gives whether the app listens for a kind of notice. A listener for every event would tell nobody.
 *
 * @param {any} app
 */
function watchForListeners(app) {
  const heard = new Set();
  const on = app.on.bind(app);
  app.on = (/** @type {string | string[]} */ names, /** @type {unknown} */ listener) => {
    [names].flat().forEach((name) => heard.add(name));
    return on(names, listener);
  };
  return (/** @type {string} */ action) => heard.has(GITHUB_NOTICE) || heard.has(`${GITHUB_NOTICE}.${action}`);
}
