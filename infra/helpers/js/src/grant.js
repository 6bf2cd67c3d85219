/**
 * The `tidegate` member of a body, by which a gate hands the app a run. docs/callbacks.md has its
 * fields. Those that are optional here are missing from the requests of earlier gates.
 *
 * @typedef {object} Member
 * @property {string} [offer]
 * @property {string} [callback]
 * @property {number} lease_seconds
 * @property {number} timeout_seconds
 * @property {boolean} is_retry
 * @property {boolean} is_stop
 * @property {string | null} conversation
 * @property {unknown[]} [burst]
 * @property {boolean} [was_acknowledged]
 * @property {string} [id]
 * @property {number} [attempt]
 * @property {string} [tenant]
 * @property {string | null} [person]
 * @property {string | null} [plan]
 * @property {unknown} [checkpoint]
 * @property {number | null} [budget_left]
 *
 * @typedef {Member & { url: string, was_acknowledged: boolean }} Grant
 */

/**
 * Undefined if no gate is waiting to hear about this body. Anyone can write one, so its URL must
 * not be called until the request's signature has been checked.
 *
 * @param {any} body
 * @returns {Grant | undefined}
 */
export function grantIn(body) {
  const member = typeof body?.tidegate === "string" ? parseJson(body.tidegate) : body?.tidegate;
  const url = member?.callback ?? member?.offer;
  return typeof url === "string" ? { was_acknowledged: member.is_retry, ...member, url } : undefined;
}

/**
 * Parses a request's body: JSON, a command's form, or the form around an interaction's payload.
 *
 * @param {string} text
 */
export function parseBody(text) {
  if (text.trimStart().startsWith("{")) return parseJson(text);
  const form = Object.fromEntries(new URLSearchParams(text));
  return form.payload ? parseJson(form.payload) : form;
}

/** @param {string} text */
export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
