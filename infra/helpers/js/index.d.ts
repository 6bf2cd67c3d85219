/** One run of one event. With no gate in front, what would come from the gate is null. */
export interface Run {
  /** The event's id. It is the same on each of its runs, so it can serve as an idempotency key. */
  readonly id: string | null;
  /** From 1. Above 1, an earlier run failed or was interrupted, and may have done some of the work. */
  readonly attempt: number;
  /** The installation that the event came from, such as `slack:T0123`. */
  readonly tenant: string | null;
  /** Whoever caused the event, if anyone did. */
  readonly person: string | null;
  /** The name of the tenant's plan, if it has one. */
  readonly plan: string | null;
  /** Whether the event is a stop, in any form, or an uninstall. A typed stop is not a prompt. */
  readonly isStop: boolean;
  /** What an earlier run of this event last saved, or null. */
  readonly checkpoint: unknown;
  /**
   * Stores up to 16 KiB of JSON for the event's next run. It rejects with {@link CheckpointNotSaved},
   * or with {@link RunCancelled} if the run is no longer wanted. With no gate in front it does nothing.
   */
  readonly saveCheckpoint: (value: unknown) => Promise<void>;
  /**
   * What this run may still spend: what the gate last said, less what has been added since. It is
   * null if no budget applies.
   */
  readonly budgetLeft: number | null;
  /**
   * Adds to what this run has cost. If that uses up `budgetLeft`, the gate is told at once, and the
   * promise resolves when it has answered, by which time `signal` has aborted if the budget is gone.
   * It never rejects, and need not be awaited. With no gate in front it only checks the amount.
   *
   * @throws {TypeError | RangeError} If the amount is no finite number, is negative, or would take
   * the run's total over 10,000,000. Nothing is then added.
   */
  readonly addCost: (amount: number) => Promise<void>;
  /**
   * Gives the bodies of the messages that this run's author has sent since, oldest first, and each
   * only once. If the run succeeds, they get no run of their own. It gives none if there is no gate
   * or it cannot be reached, and rejects with {@link RunCancelled} if the run is no longer wanted.
   */
  readonly takeMessages: <Body = any>() => Promise<Body[]>;
  /**
   * Aborts, with a {@link RunCancelled}, when the work must stop. Pass it to whatever is slow.
   * With no gate in front it never does.
   */
  readonly signal: AbortSignal;
  /**
   * Under `STRATEGY=burst`, the body of every message that this run answers, oldest first. It is
   * for frameworks that hide the request's body, and is empty for any other run.
   */
  readonly burst: readonly unknown[];
}

/** The run that the calling code is part of. */
export function currentRun(): Run;

export interface ShutdownOptions {
  /** How long runs may go on after SIGTERM or a stop, before they are cancelled. The default is 25. */
  graceSeconds?: number;
}

export interface BackgroundOptions {
  /** For a host that ends a request's work with its response. It is given the whole run. */
  waitUntil?: (task: Promise<unknown>) => void;
}

/**
 * Refuses new runs from now on, lets those under way finish within the grace, and cancels and hands
 * back the rest. It resolves when all are reported, and at most 4 s after the grace.
 * An app that listens for SIGTERM should await it before it exits.
 */
export function drain(options?: ShutdownOptions): Promise<void>;

/** Makes a Bolt app report on each event that a gate hands it. Call it once, before `start`. */
export function gateBolt<App extends { processEvent(event: never): Promise<void> }>(
  app: App,
  options?: ShutdownOptions,
): App;

export interface ChatOptions extends ShutdownOptions {
  /** The webhook's Chat. It is needed only if the helper warns that it could not find it. */
  chat?: { webhooks: object };
}

/** Wraps one of Chat SDK's webhook handlers, such as `chat.webhooks.slack`. */
export function gateChat<Options extends BackgroundOptions>(
  webhook: (request: Request, options?: Options) => Promise<Response>,
  options?: ChatOptions,
): (request: Request, options?: Options) => Promise<Response>;

/** What the helper uses of a `LinearClient`. */
export interface ActivityClient {
  createAgentActivity(input: never): PromiseLike<{ success: boolean }>;
}

export interface LinearOptions extends BackgroundOptions, ShutdownOptions {
  /** Gives an organisation's `LinearClient`, with which the helper posts the gate's notices. */
  clientFor?: (organizationId: string) => ActivityClient | undefined | Promise<ActivityClient | undefined>;
}

/** Takes a handler from Linear's `createHandler`, before any listener is added, and gives the one to serve. */
export function gateLinear<Handler extends { on(type: never, listener: never): void }>(
  handler: Handler,
  options?: LinearOptions,
): Handler;

/** What the helper uses of an `Octokit`. */
export interface CommentClient {
  request(route: never, parameters: never): PromiseLike<unknown>;
  graphql(query: never, variables: never): PromiseLike<unknown>;
}

export interface ProbotOptions extends BackgroundOptions, ShutdownOptions {
  /** Gives an installation's `Octokit`, with which the helper posts the gate's notices. Probot has its own. */
  clientFor?: (installationId: number | undefined) => CommentClient | undefined | Promise<CommentClient | undefined>;
}

/** Takes a `Probot`, or Octokit's `Webhooks`, before any listener is added, and gives it back. */
export function gateProbot<App extends { on(name: never, listener: never): void }>(app: App, options?: ProbotOptions): App;

export interface StartOptions extends BackgroundOptions, ShutdownOptions {
  /** Is given each of the gate's notices, which `work` never is. It should post the `apology`. */
  onNotice?: (body: any) => unknown;
}

/**
 * For any other framework, before it answers. Starts `work` in the background, and reports on it.
 * `body` is the request's parsed body, whose signature you must have checked.
 *
 * @returns The status to answer with. If it is 503, `work` was not started.
 */
export function startGated(body: unknown, work: () => unknown, options?: StartOptions): Promise<200 | 503>;

/**
 * As {@link startGated}, but after the answer, so it reports only under `COMPLETION=callback`.
 * It settles as `work` did.
 */
export function runGated<T>(body: unknown, work: () => T | Promise<T>, options?: ShutdownOptions): Promise<T>;

/** Throw this to have the event run again after a wait, as for a model's rate limit. */
export class RetryLater extends Error {
  constructor(seconds: number, message?: string, options?: ErrorOptions);
  readonly seconds: number;
}

/** Throw this to dead-letter the event with no more attempts. */
export class PermanentFailure extends Error {}

/** A checkpoint was too large, was no JSON, or did not reach the gate. */
export class CheckpointNotSaved extends Error {}

/** Why a run's signal aborted. */
export class RunCancelled extends Error {
  /** A later gate may give other reasons. */
  readonly reason:
    | "stopped"
    | "over_budget"
    | "shutdown"
    | "timed_out"
    | "taken_over"
    | "ended"
    | "lease_lost"
    | (string & {});
}
