// The places where the helper steps into Chat SDK. None changes a request that no gate sent.

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";

/** @typedef {import("./chat-delivery.js").Delivery} Delivery */

/** The key of a request's delivery in its webhook options, which adapters pass on to the Chat. */
export const DELIVERY = Symbol("tidegate delivery");
const HOOKED = Symbol("hooked by tidegate");

/** @type {AsyncLocalStorage<Delivery>} For the hooks that are not given the options. */
const current = new AsyncLocalStorage();
/** @type {WeakMap<object, Set<import("./shutdown.js").Host>>} By Chat. */
const hosts = new WeakMap();

/** @param {any} target A Chat, or the prototype of all. */
export function hookChat(target) {
  if (target[HOOKED]) return;
  target[HOOKED] = true;

  around(target, "handleWebhook", (chat, [name, , options], proceed) => {
    /** @type {Delivery | undefined} */
    const delivery = options?.[DELIVERY];
    const adapter = delivery && chat.getAdapter(name);
    if (!adapter) return proceed();
    hosts.set(chat, (hosts.get(chat) ?? new Set()).add(delivery.run.host));
    hookAdapter(adapter);
    delivery.reachedChat({ adapter, canSeeHandlers: hookHandlers(chat) });
    return current.run(delivery, proceed);
  });

  // An adapter calls one of these, such as `processMessage`, with each event that it has verified.
  for (const name of methodsOf(target).filter((name) => /^process[A-Z]/.test(name))) {
    around(target, name, (_chat, args, proceed) => {
      /** @type {Delivery | undefined} */
      const delivery = args.at(-1)?.[DELIVERY];
      return delivery ? delivery.hold((options) => proceed([...args.slice(0, -1), options]), args.at(-1)) : proceed();
    });
  }

  // A typed stop is a message, and would wait for the lock of the turn that it ends, or of another in its channel.
  around(target, "getLockKey", async (_chat, _args, proceed) => {
    const key = await proceed();
    return current.getStore()?.isStop ? `${key}:stop:${randomUUID()}` : key;
  });

  around(target, "shutdown", async (chat, _args, proceed) => {
    // The runs need the state and the adapters that this is about to disconnect.
    await Promise.all([...(hosts.get(chat) ?? [])].map((host) => host.stop()));
    return proceed();
  });
  around(target, "initialize", (chat, _args, proceed) => {
    hosts.get(chat)?.forEach((host) => host.restart());
    return proceed();
  });
}

/**
 * An adapter that finds no token for an installation answers 200, as if it had dealt with the event.
 *
 * @param {any} adapter
 */
function hookAdapter(adapter) {
  if (adapter[HOOKED]) return;
  adapter[HOOKED] = true;
  // Slack's has both, and the first also covers an `installationProvider`.
  const lookup = ["resolveTokenForTeam", "getInstallation"].find((name) => typeof adapter[name] === "function");
  if (!lookup) return;
  around(adapter, lookup, async (_adapter, _args, proceed) => {
    const installation = await proceed();
    current.getStore()?.lookedUp(installation);
    return installation;
  });
}

/**
 * Chat SDK does not say whether any handler ran, and passes on the errors of only some. It keeps
 * them in lists, each entry a function or an object with a `handler`. Gives whether it found those.
 *
 * @param {any} chat
 */
function hookHandlers(chat) {
  const lists = Object.keys(chat).filter((key) => /Handlers$|^messagePatterns$/.test(key) && Array.isArray(chat[key]));
  for (const list of lists.map((key) => chat[key])) {
    for (const [index, entry] of list.entries()) {
      if (typeof entry === "function") list[index] = watched(entry);
      else if (typeof entry?.handler === "function") entry.handler = watched(entry.handler);
    }
  }
  return lists.length > 0;
}

/** @param {any} handler */
function watched(handler) {
  if (handler[HOOKED]) return handler;
  const watcher = (/** @type {any[]} */ ...args) => {
    const delivery = current.getStore();
    // A message's handler is given its thread. Any other's is given an event, which may have one.
    return delivery ? delivery.callHandler(() => handler(...args), args[0]?.thread ?? args[0]) : handler(...args);
  };
  return Object.assign(watcher, { [HOOKED]: true });
}

/**
 * @param {any} target
 * @param {string} name
 * @param {(self: any, args: any[], proceed: (args?: any[]) => any) => unknown} hook
 */
function around(target, name, hook) {
  const method = target[name];
  target[name] = function (/** @type {any[]} */ ...args) {
    return hook(this, args, (changed = args) => method.apply(this, changed));
  };
}

/**
 * @param {object | null} target
 * @returns {string[]}
 */
function methodsOf(target) {
  if (!target) return [];
  const properties = Object.getOwnPropertyDescriptors(target);
  const own = Object.keys(properties).filter((name) => typeof properties[name].value === "function");
  return [...new Set([...own, ...methodsOf(Object.getPrototypeOf(target))])];
}
