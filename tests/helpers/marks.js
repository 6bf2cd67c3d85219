// How an app tells its test what it does.

const seen = new Set();
export const isFirst = (/** @type {string} */ key) => !seen.has(key) && Boolean(seen.add(key));

/**
 * @param {string} what
 * @param {object} [facts]
 */
export function mark(what, facts) {
  console.log(`run ${what} ${JSON.stringify({ at: Date.now() / 1000, pid: process.pid, ...facts })}`);
}
