// What a Probot app here is set up with.

import { generateKeyPairSync } from "node:crypto";

export const secret = process.env.GITHUB_WEBHOOK_SECRET ?? "";
export const baseUrl = `${process.env.SLACK_API_URL}v3`;

export function settings() {
  // The stand-in for GitHub checks no JWT, so a key that is quick to make will do.
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 1024 });
  return { appId: 77, privateKey: privateKey.export({ type: "pkcs1", format: "pem" }).toString(), secret, baseUrl };
}
