export { gateBolt } from "./bolt.js";
export { gateChat } from "./chat.js";
export { PermanentFailure, RetryLater, RunCancelled } from "./errors.js";
export { gateLinear } from "./linear.js";
export { currentRun, runGated } from "./run.js";
