// Figures as words.

const UNKNOWN = "–";

/** @param {number | null | undefined} value */
export function number(value) {
  return value?.toLocaleString("en", { maximumFractionDigits: 1 }) ?? UNKNOWN;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * In whatever currency the app reports.
 * @param {number | null | undefined} amount
 */
export function money(amount) {
  const isSmall = Boolean(amount) && Number(amount) < 0.01;
  return amount?.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: isSmall ? 6 : 2 }) ?? UNKNOWN;
}

/**
 * As `duration`, for a time that is counting, and so is not worth its fractions of a second.
 * @param {number | null | undefined} ms
 */
export function age(ms) {
  return typeof ms === "number" && ms < 1000 ? "under 1 s" : duration(ms && ms - (ms % 1000));
}

/** @param {number | null | undefined} ms */
export function duration(ms) {
  if (ms === null || ms === undefined) return UNKNOWN;
  /** @type {[number, string][]} */
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]];
  const [size, unit] = units.find(([size]) => ms >= size) ?? [1, "ms"];
  const value = ms / size;
  return `${number(value < 10 ? value : Math.round(value))} ${unit}`;
}

/**
 * In the browser's zone, with the date if that is not today.
 * @param {number | string} when
 */
export function time(when) {
  const date = new Date(when);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString("en", { month: "short", day: "numeric" })}, `;
  return day + date.toLocaleTimeString("en", { hourCycle: "h23" });
}

/**
 * Budgets go by days in UTC.
 * @param {number} when
 */
export function day(when) {
  return new Date(when).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
}

/** @param {SomeTenants} tenants */
export function named({ count, first }) {
  return first.join(", ") + (count > first.length ? ` and ${counted(count - first.length, "other")}` : "");
}

/**
 * What a plan limits, in the words of `tidegate plan set`.
 * @param {Plan | undefined} plan
 */
export function terms(plan) {
  const limits = Object.entries(plan ?? {}).filter(([term, value]) => term !== "name" && value !== null && !(term === "weight" && value === 1));
  return limits.map(([term, value]) => `${term.replace("_", " ")} ${value}`).join(", ");
}

/** @param {unknown} error */
export function cause(error) {
  return sentence(error instanceof Error ? error.message : String(error));
}

/** @param {string} text */
export function sentence(text) {
  const beginsWithAnId = /^\w+:\S/.test(text);
  return (beginsWithAnId ? text : text.charAt(0).toUpperCase() + text.slice(1)) + (/[.?]$/.test(text) ? "" : ".");
}

/**
 * @param {string} outcome
 * @returns {Tone}
 */
export function toneOf(outcome) {
  if (["handled", "batched", "passed-through"].includes(outcome)) return "good";
  if (outcome === "admitted") return "info";
  if (["ignored", "duplicate", "superseded", "dropped", "cancelled"].includes(outcome)) return "quiet";
  return ["dead-lettered", "admission-rejected", "run-failed", "unanswered"].includes(outcome) ? "bad" : "warn";
}

/** @param {string} outcome */
export function outcomeName(outcome) {
  return outcome.replace("admission-", "");
}
