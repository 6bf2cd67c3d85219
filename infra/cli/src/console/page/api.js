// Calls to the CLI that serves this page.

/** An answer that is not a success. Its message is for the person. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Moves the token out of the address bar, where it would be seen on a shared screen. It is kept where
 * a link that is opened in a new tab finds it too. It is worth nothing once the command has ended.
 */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", "#overview");
  }
}

/**
 * @param {string} path
 * @param {Query} query Empty values are left out.
 */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value !== undefined);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return given.length > 0 ? `${path}?${search}` : path;
}

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Route]>}
 */
export function get(route, query = {}, signal) {
  return call(withQuery(route, query), { signal });
}

/**
 * @template {keyof Results} Route
 * @param {Route} route
 * @param {object} [body]
 * @param {Query} [query]
 * @returns {Promise<Results[Route]>}
 */
export function post(route, body = {}, query = {}) {
  return call(withQuery(route, query), { method: "POST", body: JSON.stringify(body) }).finally(askAgain);
}

/** Has every live figure on the page asked for again now. */
export function askAgain() {
  dispatchEvent(new Event("ask-again"));
}

/**
 * @param {string} path
 * @param {RequestInit} request
 */
async function call(path, request) {
  const headers = { authorization: `Bearer ${localStorage.getItem("token")}`, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { ...request, headers }).catch((failure) => {
    const isSlow = failure.name === "TimeoutError";
    throw new Error(isSlow ? "the console is slow to answer" : "the console has gone: run `tidegate console` again, and open the URL that it prints");
  });
  if (!response.ok) throw new Refusal(response.status, (await response.text()) || `the console answered ${response.status}`);
  return response.json();
}
