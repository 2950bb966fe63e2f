// The tables of nodes and of groups, which list the same replicas from either side.

/** @import { Cluster, Group, Member, Replica } from "./answers.js" */
/** @import { Child } from "./dom.js" */
/** @import { Column } from "./widgets.js" */
import { byId, html, show, span } from "./dom.js";
import * as format from "./format.js";
import { slotCount } from "./slots.js";
import { bar, groupColour, groupLabel, groupName, noted, status, table } from "./widgets.js";

const MAX_ROWS = 100;

/** @param {Cluster} cluster */
export function showMembers(cluster) {
  showTable("nodes", nodeColumns(cluster), cluster.nodes, ({ health }) => health === "ready");
  showTable(
    "groups",
    GROUP_COLUMNS,
    cluster.groups,
    ({ leader, copies }) => leader !== null && copies.every((replica) => replica.caught_up),
  );
}

/**
 * A table that is too long to redraw every second keeps the rows that are in trouble.
 * @template Row
 * @param {string} id @param {Column<Row>[]} columns @param {Row[]} rows
 * @param {(row: Row) => boolean} isWell
 */
function showTable(id, columns, rows, isWell) {
  if (rows.length <= MAX_ROWS) return show(byId(id), table(columns, rows));
  const kept = rows.toSorted((a, b) => Number(isWell(a)) - Number(isWell(b))).slice(0, MAX_ROWS);
  const remark = `${MAX_ROWS} of ${format.count(rows.length)}, those in trouble first.`;
  show(byId(id), html("small", {}, remark), table(columns, kept));
}

/** @param {Cluster} cluster @returns {Column<Member>[]} */
function nodeColumns({ nodes, groups }) {
  const mostSlots = Math.max(...nodes.map((node) => node.led_slots));
  /** @type {Map<number, Element[]>} */
  const hosted = new Map(nodes.map((node) => [node.id, []]));
  for (const { id, copies } of groups) {
    for (const replica of copies) hosted.get(replica.node)?.push(chip(id, replica, String(id)));
  }
  return [
    {
      title: "Node",
      isWide: true,
      cell: ({ id, address, zone }) =>
        noted(html("strong", {}, `Node ${id}`), zone ? `${address} · zone ${zone}` : address),
    },
    {
      title: "Health",
      cell: ({ health, usage }) =>
        noted(status(health), usage && `up ${format.duration(usage.uptime_s * 1000)}`),
    },
    {
      title: "Slots led",
      cell: ({ led_slots }) => noted(format.count(led_slots), bar(led_slots / mostSlots)),
    },
    { title: "Replicas", cell: ({ id }) => span("chips", ...(hosted.get(id) ?? [])) },
    { title: "Data", isNumber: true, cell: memory },
    {
      title: "Requests/s",
      isNumber: true,
      cell: ({ usage }) =>
        usage
          ? noted(format.compact(usage.requests_per_second), format.plural(usage.clients, "client"))
          : format.NONE,
    },
    {
      title: "Latency, p99",
      isNumber: true,
      cell: ({ usage }) => format.latency(usage?.latency?.p99_us),
    },
  ];
}

/** @param {Member} node */
function memory({ usage }) {
  if (!usage) return format.NONE;
  const limit = usage.limit_bytes === null ? "" : ` of ${format.bytes(usage.limit_bytes)}`;
  const resident = `${format.bytes(usage.resident_bytes)} resident`;
  return noted(format.bytes(usage.data_bytes) + limit, resident);
}

/** @type {Column<Group>[]} */
const GROUP_COLUMNS = [
  { title: "Group", cell: ({ id }) => html("strong", {}, groupLabel(id)) },
  { title: "Slots", cell: slots },
  {
    title: "Replicas",
    isWide: true,
    cell: ({ id, leader, copies }) =>
      span(
        "chips",
        ...copies.map((replica) => chip(id, replica, `Node ${replica.node}`, remark(replica))),
        leader === null && span("status bad", "no leader"),
      ),
  },
  { title: "Keys", isNumber: true, cell: ({ keys }) => format.count(keys) },
  { title: "Data", isNumber: true, cell: ({ bytes }) => format.bytes(bytes) },
  {
    title: "Requests/s",
    isNumber: true,
    cell: (group) => format.compact(group.requests_per_second),
  },
];

/** @param {Group} group */
function slots(group) {
  const [now, wanted] = [group.slots, group.wanted_slots].map((it) => format.count(slotCount(it)));
  return noted(now === wanted ? now : `${now} → ${wanted}`, format.ranges(group.slots));
}

/** @param {number} group @param {Replica} replica @param {Child[]} content */
function chip(group, replica, ...content) {
  const { node, role, caught_up, lag_entries } = replica;
  const lag = lag_entries === null ? "" : `, lag ${format.count(lag_entries)}`;
  const title = `${groupName(group)} on node ${node}: ${role}${lag}`;
  const attributes = {
    class: `chip ${role} ${caught_up ? "" : "behind"}`,
    style: `--colour: ${groupColour(group)}`,
    role: "img",
    "aria-label": title,
    title,
  };
  return html("span", attributes, ...content);
}

/** @param {Replica} replica */
function remark({ role, lag_entries }) {
  const hasLag = role === "follower" && lag_entries !== null;
  return html("small", {}, hasLag ? `lag ${format.compact(lag_entries)}` : role);
}
