// What the console's API answers. Times are milliseconds since the epoch, unless they are strings.

type Tone = "accent" | "good" | "info" | "warn" | "bad" | "violet" | "quiet";
type Child = Node | string | false | null | undefined;

interface View {
  title: string;
  root: HTMLElement;
  /** Whether its figures are those of the chosen time range. */
  hasSpan: boolean;
  refresh(overview: Overview): Promise<void>;
  /** Is given the query of the link that opened it. */
  open?(query: URLSearchParams): void;
}

interface Freshness {
  read_at: number | null;
  error: string | null;
  every_ms: number;
}

interface Tally {
  admitted: number;
  rejected: number;
  would_reject: number;
  parked: number;
  median_wait_ms: number | null;
  runs: number;
  failed_runs: number;
  longest_wait_ms: number | null;
}

interface Sample {
  at: number;
  backlog: number;
  limit: number;
  running: number | null;
  workers: number;
  trouble: "outage" | "paused" | "closed" | null;
}

interface SomeTenants {
  count: number;
  first: string[];
}

interface Fleet {
  admission: "open" | "closed" | "observe";
  dispatch: "deferred" | "sync";
  limit: number;
  excess: number;
  workers: number;
  activity: { running: number; waiting: number; held_ms: number | null; window: number | null };
  paused: boolean;
  held_tenants: SomeTenants;
  paused_tenants: SomeTenants;
  oldest_expires_in_ms: number | null;
  parked: number;
  dead_letters: number;
}

interface Overview {
  name: string;
  is_local: boolean;
  now: number;
  from: number;
  counters: Freshness;
  logs: Freshness;
  fleet: Fleet | null;
  longest_wait_ms: number;
  plans: { name: string; weight: number; running: number | null; backlog: number | null }[];
  outcomes: string[];
  samples: Sample[];
  buckets: (Tally & { at: number; seconds: number })[];
  traffic: { seconds: number; complete: boolean; total: Tally } | null;
}

interface TenantRow extends Tally {
  tenant: string;
  plan: string;
  customer: string | null;
  in_flight: number | null;
  running: number | null;
  limit: number | null;
  own_limit: number | null;
  held: boolean;
  paused: boolean;
  blocked: boolean;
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
  attempts: number;
  last_error: string | null;
  batched_into: string | null;
  timeline: { timestamp: string; step: string; outcome: string | null; what: string }[];
}

interface Letter {
  id: string;
  tenant: string | null;
  event: string | null;
  reason: string;
  error: string | null;
  attempts: number | null;
  age_seconds: number | null;
}

interface Pass {
  task: "list" | "replay" | "drop";
  done: number;
  of: number;
  is_over: boolean;
  problems: string[];
}

interface Answers {
  overview: Overview;
  tenants: { rows: TenantRow[]; offset: number; matching: number };
  events: { rows: EventRow[]; has_more: boolean; reached: number | null };
  explain: { records: EventHistory[]; caveat: string | null };
  changes: { caveat: string | null };
  letters: { letters: Letter[]; read_at: number | null };
  "letters/body": string;
  "letters/pass": Pass | null;
}
