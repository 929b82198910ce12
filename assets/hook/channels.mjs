// Tracks the connections to robots by their configuration, because AgenticROS replaces one that drops.
import { channelOf, robots } from "./fleet.mjs";
import { send } from "./link.mjs";

/**
 * One of AgenticROS's transports, with its original methods, which skip the hook's checks.
 * @typedef {object} Connection
 * @property {any} transport
 * @property {string} channel
 * @property {string} mode `rosbridge`, `local` and so on.
 * @property {(message: { topic: string, type?: string, msg: object }) => unknown} publish
 * @property {(request: object) => Promise<any>} callService
 * @property {(goal: object) => Promise<any>} sendActionGoal
 * @property {(action: string) => Promise<void>} cancelActionGoal
 * @property {() => Promise<void>} disconnect
 * @property {boolean} [closing] The transport still reports `connected`, but can send nothing.
 * @property {number} drops How often it has lost its connection.
 * @property {NodeJS.Timeout} [expiry] The idle timer of a connection that the hook opened for itself.
 */

/** The hook closes its own idle connections, because an open one keeps a finished process from exiting. */
const OWN_CONNECTION_IDLE_MS = 5000;

/** @type {WeakMap<object, Connection>} */
const connectionOfTransport = new WeakMap();
/** @type {Map<string, Connection[]>} */
const connections = new Map();
/** The connections that use rclnodejs. Closing any one of them closes all. @type {Set<Connection>} */
const localConnections = new Set();
/** @type {Map<string, Promise<Connection>>} */
const connecting = new Map();
/** @type {Map<string, boolean | undefined>} */
const reportedUp = new Map();
/** @type {(config: object) => Promise<any>} */
let createTransport;

/** @param {typeof createTransport} supervisedFactory */
export function useFactory(supervisedFactory) {
  createTransport = supervisedFactory;
}

/** @param {Connection} connection */
export function isUp(connection) {
  return !connection.closing && connection.transport.getStatus() === "connected";
}

/** @param {Connection} connection */
export function agenticrosHasOtherConnection(connection) {
  return (connections.get(connection.channel) ?? []).some((other) => other !== connection && !other.expiry && isUp(other));
}

export function reportLinks() {
  for (const { id, channel } of robots) {
    const up = connections.get(channel)?.some(isUp);
    if (reportedUp.get(id) === up) continue;
    reportedUp.set(id, up);
    send("link", { robot_id: id, link: up === undefined ? undefined : up ? "up" : "down" });
  }
}

/**
 * @param {any} transport
 * @param {{ mode: string }} config
 * @returns {Connection}
 */
export function addConnection(transport, config) {
  const disconnect = transport.disconnect.bind(transport);
  /** @type {Connection} */
  const connection = {
    transport,
    channel: channelOf(config),
    mode: config.mode,
    publish: transport.publish.bind(transport),
    callService: transport.callService.bind(transport),
    sendActionGoal: transport.sendActionGoal.bind(transport),
    cancelActionGoal: transport.cancelActionGoal.bind(transport),
    disconnect: async () => {
      connection.closing = true;
      if (localConnections.delete(connection) && !connection.expiry) [...localConnections].filter((other) => other.expiry).forEach(retire);
      try {
        await disconnect();
      } finally {
        connection.closing = false;
      }
    },
    drops: 0,
  };
  connectionOfTransport.set(transport, connection);
  transport.onConnection((/** @type {string} */ status) => {
    if (connection.mode === "local") localConnections[status === "disconnected" ? "delete" : "add"](connection);
    if (status === "connecting" || !connectionOfTransport.has(transport)) return;
    if (status !== "connected") connection.drops += 1;
    const others = (connections.get(connection.channel) ?? []).filter((other) => other !== connection && isUp(other));
    connections.set(connection.channel, status === "connected" ? [connection, ...others] : others);
    reportLinks();
  });
  return connection;
}

/**
 * Returns a working connection for that channel, and opens one if a stop cannot find any.
 * @param {string} channel
 * @returns {Connection | Promise<Connection>}
 */
export function connectionFor(channel) {
  const connected = connections.get(channel)?.find(isUp);
  connected?.expiry?.refresh();
  const known = connected ?? connecting.get(channel);
  if (known) return known;
  const dialled = dial(channel).finally(() => connecting.delete(channel));
  connecting.set(channel, dialled);
  return dialled;
}

/**
 * Opens a new connection, which later stops will use.
 * @param {string} channel
 */
export async function dial(channel) {
  const transport = await createTransport(JSON.parse(channel));
  const connection = /** @type {Connection} */ (connectionOfTransport.get(transport));
  try {
    await transport.connect();
  } finally {
    connection.expiry = setTimeout(() => expire(connection), OWN_CONNECTION_IDLE_MS).unref();
  }
  if (!isUp(connection)) throw new Error("the transport did not connect");
  return connection;
}

/** @param {Connection} connection */
function expire(connection) {
  const wouldCloseShared = localConnections.has(connection) && [...localConnections].some((other) => !other.expiry);
  if (wouldCloseShared) connection.expiry?.refresh();
  else retire(connection);
}

/** @param {Connection} connection */
function retire(connection) {
  clearTimeout(connection.expiry);
  connectionOfTransport.delete(connection.transport);
  const others = (connections.get(connection.channel) ?? []).filter((other) => other !== connection);
  // Closing a healthy connection must not make the robot's link show as down.
  if (others.length === 0 && isUp(connection)) connections.delete(connection.channel);
  else connections.set(connection.channel, others);
  reportLinks();
  connection.disconnect().catch(() => {});
}
