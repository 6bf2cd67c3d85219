// An app with no framework. A real one would check the signature.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { runGated } from "tidegate";
import { address, work } from "./work.js";

createServer(async (request, response) => {
  const body = /** @type {{ event: { text: string } }} */ (await json(request));
  response.end();
  runGated(body, () => work(body.event.text)).catch(console.error);
}).listen(address);
