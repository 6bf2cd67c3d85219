// A gate with no token has the app tell a person that their request was given up. See docs/notices.md.

import { asJson, post } from "./post.js";

const TIME_TO_RESPOND_MS = 5000;
const PASSING_SLACK_ERRORS = ["fatal_error", "internal_error", "ratelimited", "request_timeout", "service_unavailable"];
const LASTING_LINEAR_ERRORS = ["AuthenticationError", "FeatureNotAccessible", "Forbidden", "InvalidInput", "UserError"];

export const SLACK_NOTICE = "tidegate_notice";
export const LINEAR_NOTICE = "TidegateNotice";
export const GITHUB_NOTICE = "tidegate_notice";

const ADD_TO_DISCUSSION =
  "mutation($input: AddDiscussionCommentInput!) { addDiscussionComment(input: $input) { clientMutationId } }";

/**
 * @typedef {import("./run.js").Verdict} Verdict
 * @typedef {() => unknown} FindClient Gives the app's client for the installation, if it has one.
 */

class NoticeNotPosted extends Error {
  name = "NoticeNotPosted";
}

/** @param {any} body */
export const isNotice = (body) => body?.event?.type === SLACK_NOTICE || [LINEAR_NOTICE, GITHUB_NOTICE].includes(body?.type);

/** @param {any} body */
export const hasApology = (body) => isNotice(body) && typeof (body.event ?? body).apology === "string";

/**
 * Posts a notice's apology. It throws if another try may succeed, and gives "unhandled" if none will.
 *
 * @param {any} body
 * @param {FindClient} findClient
 * @returns {Promise<Verdict>}
 */
export async function apologize(body, findClient) {
  if (!hasApology(body)) return "unhandled";
  if (body.type === LINEAR_NOTICE) {
    return postActivity(body.agentSession?.id, { type: "error", body: body.apology }, findClient);
  }
  if (body.type === GITHUB_NOTICE) return commentOnGitHub(body, findClient);
  return body.event.response_url ? respond(body.event) : postOnSlack(body.event, findClient);
}

/**
 * Posts to a Linear agent session, and ends as `apologize` does.
 *
 * @param {string | undefined} agentSessionId
 * @param {{ type: string, body: string }} content
 * @param {FindClient} findClient
 * @returns {Promise<Verdict>}
 */
export async function postActivity(agentSessionId, content, findClient) {
  try {
    const client = /** @type {any} */ (agentSessionId && (await findClient()));
    if (!client) return "unhandled";
    const { success } = await client.createAgentActivity({ agentSessionId, content });
    return success ? "done" : refused("Linear", "no success");
  } catch (error) {
    const { type, name } = Object(error);
    if (LASTING_LINEAR_ERRORS.includes(type ?? name)) return refused("Linear", type ?? name);
    throw error;
  }
}

/**
 * @param {{ apology: string, channel?: string, thread_ts?: string, user?: string, is_private?: boolean }} notice
 * @param {FindClient} findClient
 * @returns {Promise<Verdict>}
 */
async function postOnSlack({ apology: text, channel, thread_ts, user, is_private }, findClient) {
  const client = /** @type {any} */ (await findClient());
  if (!client) return "unhandled";
  try {
    if (is_private) await client.chat.postEphemeral({ channel, thread_ts, user, text });
    else await client.chat.postMessage({ channel, thread_ts, text });
    return "done";
  } catch (error) {
    const code = Object(error).data?.error;
    if (code && !PASSING_SLACK_ERRORS.includes(code)) return refused("Slack", code);
    throw error;
  }
}

/**
 * @param {{ apology: string, reply_path: string | null, discussion_input: object | null }} notice
 * @param {FindClient} findClient
 * @returns {Promise<Verdict>}
 */
async function commentOnGitHub({ apology: body, reply_path, discussion_input }, findClient) {
  const octokit = /** @type {any} */ (await findClient());
  if (!octokit) return "unhandled";
  // The gate tries again, and a second try from here could post it twice.
  const request = { retries: 0 };
  try {
    if (reply_path) await octokit.request(`POST ${reply_path}`, { body, request });
    else await octokit.graphql(ADD_TO_DISCUSSION, { input: { ...discussion_input, body }, request });
    return "done";
  } catch (error) {
    const { status, errors, message } = Object(error);
    const isLasting = !/rate limit/i.test(message) && (errors || (status >= 400 && status < 500 && status !== 429));
    if (isLasting) return refused("GitHub", status ?? errors[0]?.type);
    throw error;
  }
}

/**
 * @param {{ apology: string, response_url: string }} notice
 * @returns {Promise<Verdict>}
 */
async function respond({ apology, response_url }) {
  const content = asJson(JSON.stringify({ response_type: "ephemeral", text: apology }));
  const answer = await post(response_url, content, { what: "a notice", withinMs: TIME_TO_RESPOND_MS });
  if (!answer) throw new NoticeNotPosted("Slack could not be reached");
  return answer.status === 200 ? "done" : refused("Slack", answer.status);
}

/**
 * @param {string} platform
 * @param {string | number} code
 * @returns {Verdict}
 */
function refused(platform, code) {
  console.warn(`tidegate: ${platform} refused a notice (${code})`);
  return "unhandled";
}
