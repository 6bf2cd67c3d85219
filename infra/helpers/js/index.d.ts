/** One run of one event. */
export interface Run {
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

/** Makes a Bolt app report on each event that a gate hands it. Call it once, before `start`. */
export function gateBolt<App extends { processEvent(event: never): Promise<void> }>(app: App): App;

export interface BackgroundOptions {
  /** For a host that ends a request's work with its response. It is given the whole run. */
  waitUntil?: (task: Promise<unknown>) => void;
}

/** Wraps one of Chat SDK's webhook handlers, such as `chat.webhooks.slack`. */
export function gateChat<Options extends BackgroundOptions>(
  webhook: (request: Request, options?: Options) => Promise<Response>,
): (request: Request, options?: Options) => Promise<Response>;

/** Takes a handler from Linear's `createHandler`, before any listener is added to it. */
export function gateLinear<Handler extends { on(type: never, listener: never): void }>(
  handler: Handler,
  options?: BackgroundOptions,
): Handler;

/**
 * For any other framework. Runs `work`, reports on it, and settles as it did.
 * `body` is the request's parsed body, whose signature you must have checked.
 */
export function runGated<T>(body: unknown, work: () => T | Promise<T>): Promise<T>;

/** Throw this to have the event run again after a wait, as for a model's rate limit. */
export class RetryLater extends Error {
  constructor(seconds: number, message?: string, options?: ErrorOptions);
  readonly seconds: number;
}

/** Throw this to dead-letter the event with no more attempts. */
export class PermanentFailure extends Error {}

/** Why a run's signal aborted. */
export class RunCancelled extends Error {
  /** A later gate may give other reasons. */
  readonly reason: "stopped" | "timed_out" | "taken_over" | "ended" | "lease_lost" | (string & {});
}
