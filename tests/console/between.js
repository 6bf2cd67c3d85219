// Stands between a console and a local stack's DynamoDB and logs, which by themselves are never slow,
// never fail, and are never late.

import { once } from "node:events";
import { createServer } from "node:http";

const ENDPOINTS = { dynamodb: "AWS_ENDPOINT_URL_DYNAMODB", logs: "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS" };
const DESCRIPTION = "/_tidegate/variables";

export const DENIED = { status: 400, body: { __type: "AccessDeniedException", message: "not allowed" } };

/**
 * A console is given its `port` in place of the stack's. A test replaces `dynamodb` or `logs`. Each is
 * given an operation's name, its request, and a function that passes a request on; and gives the answer.
 */
export async function standBetween(test, stackPort) {
  const passOn = (operation, request, forward) => forward(request);
  const between = { dynamodb: passOn, logs: passOn, behave: () => Object.assign(between, { dynamodb: passOn, logs: passOn }) };
  const stack = `http://127.0.0.1:${stackPort}`;
  const variables = await (await fetch(stack + DESCRIPTION)).json();

  async function answer(request, response) {
    if (request.url === "/healthz") return response.writeHead(200, Object.fromEntries((await fetch(stack + request.url)).headers)).end("ok");
    if (request.url === DESCRIPTION) {
      const own = Object.values(ENDPOINTS).map((name) => [name, `http://127.0.0.1:${between.port}`]);
      return response.end(JSON.stringify({ ...variables, ...Object.fromEntries(own) }));
    }
    const [api, operation] = request.headers["x-amz-target"].split(".");
    const service = api.startsWith("DynamoDB") ? "dynamodb" : "logs";
    const headers = Object.entries(request.headers).filter(([name]) => /^(x-amz-|authorization|content-type)/.test(name));
    const forward = async (body) => {
      const answered = await fetch(variables[ENDPOINTS[service]], { method: "POST", headers, body: JSON.stringify(body) });
      return { status: answered.status, body: await answered.json() };
    };
    const { status, body } = await between[service](operation, JSON.parse(Buffer.concat(await request.toArray())), forward);
    response.writeHead(status, { "content-type": request.headers["content-type"] }).end(JSON.stringify(body));
  }
  const server = createServer((request, response) => answer(request, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  return Object.assign(between, { port: server.address().port });
}
