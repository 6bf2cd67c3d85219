// What the console's API answers. Times are milliseconds since the epoch, unless they are strings.

type Tone = "accent" | "good" | "info" | "warn" | "bad" | "violet" | "quiet";
type Child = import("preact").ComponentChildren;
type Query = Record<string, string | number | boolean | undefined>;

interface Place {
  view: string;
  query: Record<string, string | undefined>;
}

interface ViewProps {
  query: Place["query"];
  overview: Overview | undefined;
  /** By the console's clock. */
  now: number;
}

/** How a question to the console stands. */
interface Asked<Answer> {
  /** The one that `answer` is for. */
  question: string;
  answer?: Answer;
  /** By the browser's clock. */
  answeredAt: number;
  /** That of the last call, if it failed. */
  error?: string;
  isForAnother: boolean;
}

interface Freshness {
  read_at: number | null;
  error: string | null;
  every_ms: number;
  is_outdated: boolean;
}

interface Reading<Value> {
  value: Value | null;
  freshness: Freshness;
}

interface Page<Row> {
  rows: Row[];
  number: number;
  size: number;
  total: number;
}

interface Tally {
  admitted: number;
  rejected: number;
  would_reject: number;
  parked: number;
  blocked: number;
  over_rate: number;
  over_budget: number;
  bot_loop: number;
}

interface Sample {
  at: number;
  backlog: number;
  limit: number;
  running: number | null;
  workers: number;
  oldest_wait_ms: number | null;
  trouble: "outage" | "paused" | "closed" | null;
}

interface SomeTenants {
  count: number;
  first: string[];
}

interface Activity {
  running: number;
  waiting: number;
  oldest_wait_ms: number | null;
  held: boolean;
}

interface Brake {
  tenant: string | null;
  pool: "main" | "express";
  state: "refusing" | "failing" | "recovering";
  held_ms: number | null;
  words: string;
}

interface Target {
  target: string;
  running: number;
  waiting: number;
  brakes: Brake[];
  tenants_brakes: Brake[];
  tenants_braked: number;
  held_tenants: SomeTenants;
}

interface Connector {
  name: string;
  state: "connected" | "app_down" | "gone" | "stopped";
  platforms: string[];
  room: number;
  concurrency: number;
  last_seen_ms: number;
}

interface Fleet {
  admission: "open" | "closed" | "observe";
  dispatch: "deferred" | "sync";
  backlog: number;
  limit: number;
  excess: number;
  of_unknown_tenants: number;
  workers: number;
  activity: Activity;
  paused: boolean;
  paused_tenants: SomeTenants;
  blocked_tenants: SomeTenants;
  oldest_expires_in_ms: number | null;
  targets: Target[];
  connectors: Connector[];
  unserved: string[];
}

interface Overview {
  name: string;
  is_local: boolean;
  now: number;
  from: number;
  sources: Record<"stack" | "counters" | "logs" | "dead_letters" | "parked" | "plans", Freshness>;
  fleet: Fleet | null;
  dead_letters: { count: number; is_whole: boolean } | null;
  parked: { count: number; is_whole: boolean } | null;
  longest_wait_ms: number;
  outcomes: string[];
  samples: Sample[];
  buckets: (Tally & { at: number; seconds: number })[];
  over_budget: SomeTenants;
  traffic: (Tally & { seconds: number; complete: boolean }) | null;
}

/** With each of its terms. */
interface Plan {
  name: string;
  [term: string]: string | number | null;
}

interface TenantRow {
  tenant: string;
  plan: string;
  customer: string | null;
  is_a_stranger: boolean;
  in_flight: number;
  activity: Activity;
  limit: number | null;
  paused: boolean;
  blocked: boolean;
  dead_letters: number;
  recent: Tally;
}

interface Tenants {
  as_of: number;
  page: Page<TenantRow>;
  plans: Plan[];
}

interface Person {
  person: string | null;
  tenant: string;
  running: number;
  in_flight: number;
}

interface TenantInFull {
  as_of: number;
  row: TenantRow;
  plans: Plan[];
  brakes: Brake[];
  people: Person[];
  people_in_all: number;
}

interface WorkRow {
  ticket: string;
  tenant: string | null;
  event: string | null;
  person: string | null;
  kind: string | null;
  since: number;
  until: number | null;
  lease_ends: number | null;
  attempt: number;
  waiting_for: string;
  last_error: string | null;
  is_cancelled: boolean;
  can_be_cancelled: boolean;
}

interface Work extends Record<"running" | "waiting" | "parked", Page<WorkRow>> {
  as_of: number;
}

interface Budget {
  limit: number;
  period: "day" | "month" | null;
  spent: number;
  state: "ok" | "low" | "gone";
}

interface Spent {
  name: string | null;
  tenant: string;
  total: number;
  today: number;
  budget: Budget | null;
}

interface DaySpend {
  start: number;
  spent: number | null;
}

interface Ranking {
  first: Spent[];
  count: number;
}

interface TenantSpend {
  days: DaySpend[];
  customer: Spent;
  people: Ranking;
  events: Ranking;
}

interface Feed {
  page: Page<EventRow>;
  has_more: boolean;
  from: number;
  until: number;
  is_cut_short: boolean;
}

interface EventRow {
  timestamp: string;
  outcome: string;
  tenant: string | null;
  person: string | null;
  event: string | null;
  kind: string | null;
  ticket: string | null;
  reason: string | null;
  error: string | null;
  wait_ms: number | null;
  run_ms: number | null;
}

interface EventHistory {
  event: string;
  person: string | null;
  budgets: { budget: string; spent: number; limit: number; state: "ok" | "low" | "gone" }[];
  outcome: string | null;
  state: string;
  waiting_for: string | null;
  can_be_cancelled: boolean;
  attempts: number;
  last_error: string | null;
  batched_into: string | null;
  timeline: { timestamp: string; step: string; outcome: string | null; what: string }[];
}

interface Letter {
  id: string;
  tenant: string | null;
  person: string | null;
  event: string | null;
  reason: string;
  error: string | null;
  attempts: number | null;
  age_seconds: number | null;
}

interface Shelf {
  page: Page<Letter>;
  listed: number;
  is_whole: boolean;
  on_their_way: number;
  /** Why the filter names no event, if it is a link. */
  fault: string | null;
}

interface Pass {
  task: "replay" | "drop";
  done: number;
  of: number;
  ended_at: number | null;
  problems: string[];
}

interface Saved {
  had_effect: boolean;
  caveats: string[];
}

/** To a GET. */
interface Answers {
  overview: Overview;
  work: Reading<Work>;
  tenants: Reading<Tenants>;
  tenant: Reading<TenantInFull>;
  spend: Reading<{ days: DaySpend[]; customers: Ranking }>;
  "tenant/spend": Reading<TenantSpend>;
  /** Null until the logs have been read. */
  events: Feed | null;
  explain: { records: EventHistory[]; caveat: string | null };
  letters: Reading<Shelf>;
  "letters/matching": [id: string, tenant: string | null, person: string | null][];
  pass: Pass | null;
  "forms/fleet": { stored: Record<string, string | number | null>; deployed: Record<"backlog" | "per_tenant" | "workers", number> };
  "forms/tenant": { stored: { plan: string; limit: number | null }; plans: Plan[] };
}

/** Of a POST. */
interface Results {
  changes: string[];
  cancel: string;
  letters: null;
  "letters/body": string;
  pass: null;
  "pass/stop": null;
  "pass/dismiss": null;
  "forms/fleet": Saved;
  "forms/tenant": Saved;
}
