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
