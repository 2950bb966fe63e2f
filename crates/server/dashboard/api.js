// Calls to the admin API of the node that served the page, and the password that they carry.

/** @import { Cluster, Operation, Plan } from "./answers.js" */

const PASSWORD_KEY = "quorate-password";
const READ_TIMEOUT_MS = 4000;
const CHANGE_TIMEOUT_MS = 30000;

/** The node answered with an error. After any other failure, a change may have been made. */
export class Refusal extends Error {
  /** @param {number} status @param {string} cause */
  constructor(status, cause) {
    super(cause);
    this.status = status;
  }
}

/** Signals "change" when the page has done something that alters the node's answers. */
export const changes = new EventTarget();

const noteChange = () => changes.dispatchEvent(new Event("change"));

/** The password lasts as long as the tab. */
export const password = {
  isSet: () => sessionStorage.getItem(PASSWORD_KEY) !== null,
  /** @param {string} text */
  set(text) {
    sessionStorage.setItem(PASSWORD_KEY, text);
    noteChange();
  },
  forget: () => sessionStorage.removeItem(PASSWORD_KEY),
};

/** @param {string} method @param {string} path @param {object} [body] */
async function call(method, path, body) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  const secret = sessionStorage.getItem(PASSWORD_KEY);
  if (secret !== null) {
    // A header takes one byte for each character, and the node compares UTF-8.
    const bytes = String.fromCharCode(...new TextEncoder().encode(secret));
    headers.set("Authorization", `Bearer ${bytes}`);
  }
  const response = await fetch(`v1/${path}`, {
    method,
    headers,
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(method === "GET" ? READ_TIMEOUT_MS : CHANGE_TIMEOUT_MS),
  });
  if (response.ok) return response.json();
  const answer = await response.json().catch(() => null);
  throw new Refusal(response.status, answer?.error ?? `HTTP status ${response.status}`);
}

/** Words a failed call for the operator. @param {unknown} error */
export const explain = (error) =>
  error instanceof Refusal ? error.message : "the node did not answer";

/** @returns {Promise<Cluster>} */
export const cluster = () => call("GET", "cluster");

/** @returns {Promise<Operation[]>} */
export const operations = () => call("GET", "operations");

/** @param {string} by @returns {Promise<Plan>} */
export const planRebalance = (by) => call("POST", "rebalance", { by, dry_run: true });

/** @param {string} by @returns {Promise<Operation>} */
export const rebalance = (by) => call("POST", "rebalance", { by }).finally(noteChange);

/** @param {string} id @returns {Promise<Operation>} */
export const cancel = (id) => call("DELETE", `operations/${id}`).finally(noteChange);
