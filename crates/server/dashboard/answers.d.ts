// What the dashboard reads of the admin API's answers. /openapi.json describes them in full.

export type Range = [first: number, last: number];

export type Latency = { p50_us: number; p99_us: number };

export type Cluster = {
  id: string;
  answered_by: number;
  health: "healthy" | "degraded" | "unavailable";
  balancing_paused: boolean;
  keys: number;
  bytes: number;
  requests_per_second: number;
  latency: Latency | null;
  nodes: Member[];
  groups: Group[];
  ranges: Heat[];
};

export type Member = {
  id: number;
  zone: string | null;
  address: string;
  admin_address: string;
  health: "ready" | "catching_up" | "disk_full" | "unreachable";
  led_slots: number;
  usage: Usage | null;
};

export type Usage = {
  data_bytes: number;
  limit_bytes: number | null;
  resident_bytes: number;
  clients: number;
  uptime_s: number;
  requests_per_second: number;
  latency: Latency | null;
};

export type Group = {
  id: number;
  slots: Range[];
  wanted_slots: Range[];
  leader: number | null;
  keys: number;
  bytes: number;
  requests_per_second: number;
  copies: Replica[];
};

export type Replica = {
  node: number;
  role: "leader" | "follower" | "learner" | "missing";
  caught_up: boolean;
  lag_entries: number | null;
};

export type Heat = { first: number; last: number; bytes: number; requests_per_second: number };

export type Goal =
  | { kind: "move_slots"; slots: Range[]; to_group: number }
  | { kind: "rebalance"; by: string }
  | { kind: "remove_node"; node: number }
  | { kind: "repair" };

export type Operation = {
  id: number;
  goal: Goal;
  state: "running" | "done" | "failed" | "cancelled";
  cause: string | null;
  started_ms: number;
  ended_ms: number | null;
  progress: {
    slots_moved: number;
    slots_total: number;
    replicas_copied: number;
    replicas_total: number;
    fraction: number;
  };
};

export type Share = { led_slots: number; replicas: number; bytes: number };

export type Plan = {
  groups: { group: number; before: number[]; after: number[]; bytes: number }[];
  moves: { from: number; to: number; slots: Range[]; bytes: number }[];
  nodes: { node: number; before: Share; after: Share }[];
};
