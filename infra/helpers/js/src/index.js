export { gateBolt } from "./bolt.js";
export { gateChat } from "./chat.js";
export { CheckpointNotSaved, PermanentFailure, RetryLater, RunCancelled } from "./errors.js";
export { gateLinear } from "./linear.js";
export { runGated, startGated } from "./plain.js";
export { gateProbot } from "./probot.js";
export { currentRun } from "./run.js";
export { drain } from "./shutdown.js";
