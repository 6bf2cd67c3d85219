export class RetryLater extends Error {
  name = "RetryLater";

  /**
   * @param {number} seconds
   * @param {string} [message]
   * @param {ErrorOptions} [options]
   */
  constructor(seconds, message = `try again in ${seconds} s`, options) {
    super(message, options);
    this.seconds = seconds;
  }
}

export class PermanentFailure extends Error {
  name = "PermanentFailure";
}

export class RunCancelled extends Error {
  name = "RunCancelled";

  /** @param {string} reason */
  constructor(reason) {
    super(`the run was cancelled: ${reason}`);
    this.reason = reason;
  }
}

export class CheckpointNotSaved extends Error {
  name = "CheckpointNotSaved";
}

export class RunRefused extends Error {
  name = "RunRefused";
  message = "the app is shutting down, or the gate did not confirm the run";
}

/** A token store can fail for a moment, so the event is tried again. */
export class NoTokenForInstallation extends Error {
  name = "NoTokenForInstallation";
  message = "the app found no token for the installation that sent this event";
}

/**
 * By default the gate keeps only an error's name, and many libraries leave that as "Error".
 *
 * @param {unknown} error
 */
export function nameOf(error) {
  if (!(error instanceof Error)) return "NotAnError";
  return error.name === "Error" ? error.constructor.name || error.name : error.name;
}

/**
 * Logs an error that nothing else will see. Its message is left out, since it may quote a user.
 *
 * @param {unknown} error
 */
export function logFailure(error) {
  const stack = error instanceof Error ? (error.stack ?? "").replace(error.message, "") : "";
  const frames = stack.split("\n").filter((line) => line.startsWith("    at "));
  console.error([`tidegate: a run failed with ${nameOf(error)}`, ...frames].join("\n"));
}
