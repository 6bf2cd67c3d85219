import { setTimeout as sleep } from "node:timers/promises";
import { NoTokenForInstallation, RetryLater } from "./errors.js";
import { apologize, isNotice, postActivity } from "./notices.js";
import { allDone, underway } from "./run.js";

const FIRST_LOCK_WAIT_MS = 500;
const LONGEST_LOCK_WAIT_MS = 5000;
const BRIEF_WAIT_MS = 5000;

const isLockError = (/** @type {unknown} */ error) => error instanceof Error && error.name === "LockError";
const briefly = (/** @type {Promise<unknown>} */ task) =>
  Promise.race([task, sleep(BRIEF_WAIT_MS, undefined, { ref: false })]);

/** What becomes of one request inside Chat SDK. The hooks in chat-hooks.js tell it. */
export class Delivery {
  #body;
  /** @type {Promise<boolean> | undefined} */
  #hasBegun;
  /** @type {Promise<unknown>[]} */
  #tasks = [];
  /** @type {any} Undefined if the hooks are not in this request's Chat. */
  #adapter;
  #canSeeHandlers = false;
  /** @type {any} Null if the adapter looked for one in vain, and undefined if it needed none. */
  #installation;
  /** @type {Map<object, AbortSignal>} The one that Chat SDK gave each thread. */
  #chatsSignals = new Map();
  #isHeard = false;
  #hasEnded = false;

  /**
   * @param {import("./run.js").GatedRun} run
   * @param {any} body
   */
  constructor(run, body) {
    this.run = run;
    this.#body = body;
  }

  get hasReachedChat() {
    return this.#adapter !== undefined;
  }

  get isStop() {
    return this.run.view.isStop && !this.#hasEnded;
  }

  get isVerified() {
    return this.#hasBegun !== undefined;
  }

  /** Call it only once the adapter has verified the request. Gives whether the run has begun. */
  begin() {
    return (this.#hasBegun ??= this.run.begin());
  }

  /** @param {Promise<unknown>} task Part of the run's work. */
  add(task) {
    this.#tasks.push(task);
    task.catch(() => {}); // Chat SDK has logged it, and `finish` reports it.
  }

  /** @param {{ adapter: unknown, canSeeHandlers: boolean }} chat */
  reachedChat({ adapter, canSeeHandlers }) {
    this.#adapter = adapter;
    this.#canSeeHandlers = canSeeHandlers;
  }

  /** @param {unknown} installation */
  lookedUp(installation) {
    // Any later lookup is the app's own, and may be for another installation.
    if (this.#installation === undefined) this.#installation = installation ?? null;
  }

  /**
   * Keeps an event from the app's handlers until the gate has confirmed the run.
   *
   * @param {(options: object) => unknown} dispatch
   * @param {object} options
   */
  hold(dispatch, options) {
    const task = this.begin().then((hasBegun) =>
      // Linear's adapter would take a stop for a message, and run a turn on the word "Stop".
      hasBegun && !this.#isLinearStop ? this.#dispatchWhenUnlocked(dispatch, options) : undefined,
    );
    this.add(task);
    return task;
  }

  /**
   * @param {() => unknown} handler
   * @param {unknown} thread
   */
  async callHandler(handler, thread) {
    // Whatever a run leaves behind, such as a socket, stays in its context.
    if (this.#hasEnded) return handler();
    this.run.signal.throwIfAborted();
    this.#isHeard = true;
    this.#abortWithTheRun(thread);
    const task = (async () => handler())();
    this.add(task);
    return task;
  }

  /**
   * Waits for the work, once the run has begun.
   *
   * @returns {Promise<import("./run.js").Verdict>}
   */
  async finish() {
    try {
      await allDone(this.#tasks);
    } catch (error) {
      // Only a Chat with no hooks lets this through. The message has not failed: it has yet to run.
      throw isLockError(error) ? new RetryLater(LONGEST_LOCK_WAIT_MS / 1000, "its thread is locked") : error;
    } finally {
      this.#hasEnded = true;
    }
    // At a stop, Chat SDK aborts the turn by itself, and that can return before the gate has been asked.
    if ([...this.#chatsSignals.values()].some((signal) => signal.aborted)) await briefly(this.run.heartbeatNow());
    if (isNotice(this.#body)) return this.#apologize();
    if (this.#isLinearStop) return this.#confirmStop();
    if (this.#isHeard || !this.#canSeeHandlers) return "done";
    const isUninstall = this.run.grant.is_stop || this.#body.event?.type === "tokens_revoked";
    if (this.#installation === null && !isUninstall) throw new NoTokenForInstallation();
    return "unhandled";
  }

  async #apologize() {
    let lacksToken = false;
    const verdict = await apologize(this.#body, async () => {
      lacksToken = true;
      const client = await this.#findClient();
      lacksToken = this.#installation === null;
      return client;
    });
    // The token store may be down, which may be why the request was given up.
    if (lacksToken) throw new NoTokenForInstallation();
    return verdict;
  }

  get #isLinearStop() {
    return this.#body.agentActivity?.signal === "stop";
  }

  /** Linear expects a last activity after a stop. It must follow whatever the stopped turn posts. */
  async #confirmStop() {
    const { conversation } = this.run.grant;
    const turns = [...underway].filter(({ grant }) => !grant.is_stop && grant.conversation === conversation);
    await briefly(Promise.all(turns.map((turn) => turn.released)));
    return postActivity(this.#body.agentSession?.id, { type: "response", body: "Stopped." }, () => this.#findClient());
  }

  /**
   * Chat SDK refuses a message whose thread is busy, and takes a whole direct-message channel for one
   * thread. To report that as a failure would spend the message's attempts on another's run.
   *
   * @param {(options: object) => unknown} dispatch
   * @param {object} options
   */
  async #dispatchWhenUnlocked(dispatch, options) {
    for (let wait = FIRST_LOCK_WAIT_MS; ; wait = Math.min(2 * wait, LONGEST_LOCK_WAIT_MS)) {
      /** @type {Promise<unknown>[]} */
      const tasks = [];
      const waitUntil = (/** @type {Promise<unknown>} */ task) => void tasks.push(task);
      const result = Promise.resolve(dispatch({ ...options, waitUntil }));
      tasks.push(result);
      try {
        await allDone(tasks);
        return await result;
      } catch (error) {
        if (!isLockError(error) || this.#isHeard) throw error;
      }
      await sleep(wait, undefined, { signal: this.run.signal });
      options = { ...options, deduplicate: false };
    }
  }

  /**
   * Chat SDK's `abortTurn` is no use here. It aborts whichever turn has the thread, in any process,
   * and that may be another message's, or this one's next run.
   *
   * @param {any} thread
   */
  #abortWithTheRun(thread) {
    // Several handlers can be given one thread.
    if (!(thread?.signal instanceof AbortSignal) || this.#chatsSignals.has(thread)) return;
    this.#chatsSignals.set(thread, thread.signal);
    thread.signal = this.run.signalForTheApp(thread.signal);
  }

  async #findClient() {
    const adapter = this.#adapter;
    if (!adapter || this.#installation === null) return undefined;
    if (adapter.withBotToken) {
      return adapter.withBotToken(this.#installation?.token ?? (await adapter.getToken()), () => adapter.webClient);
    }
    await adapter.ensureValidToken?.();
    return adapter.withInstallation?.(this.#body.organizationId, () => adapter.linearClient);
  }
}
