// The live transports. AgenticROS replaces one that has dropped, so they are found by configuration.
import { channelOf, robots } from "./fleet.mjs";
import { send } from "./link.mjs";

/**
 * A transport, with its methods as they were before they were gated.
 * @typedef {object} Line
 * @property {any} transport
 * @property {string} channel
 * @property {string} mode `rosbridge`, `local` and so on.
 * @property {(message: { topic: string, type?: string, msg: object }) => unknown} publish
 * @property {(request: object) => Promise<any>} callService
 * @property {(goal: object) => Promise<any>} sendActionGoal
 * @property {(action: string) => Promise<void>} cancelActionGoal
 * @property {() => Promise<void>} disconnect
 * @property {boolean} [closing] Its transport still reads `connected`, but can send nothing.
 * @property {number} drops How often it has lost its connection.
 * @property {NodeJS.Timeout} [expiry] On a line that the hook has dialled for itself.
 */

/** An open line would keep a finished host from exiting. */
const OWN_LINE_IDLE_MS = 5000;

/** @type {WeakMap<object, Line>} */
const lineOfTransport = new WeakMap();
/** @type {Map<string, Line[]>} */
const lines = new Map();
/** The lines that use rclnodejs, of which closing any one closes all. @type {Set<Line>} */
const localLines = new Set();
/** @type {Map<string, Promise<Line>>} */
const connecting = new Map();
/** @type {Map<string, boolean | undefined>} */
const reportedUp = new Map();
/** @type {(config: object) => Promise<any>} */
let createTransport;

/** @param {typeof createTransport} supervisedFactory */
export function useFactory(supervisedFactory) {
  createTransport = supervisedFactory;
}

/** @param {Line} line */
export function isUp(line) {
  return !line.closing && line.transport.getStatus() === "connected";
}

/** @param {Line} line */
export function hostHasOtherLine(line) {
  return (lines.get(line.channel) ?? []).some((other) => other !== line && !other.expiry && isUp(other));
}

export function reportLinks() {
  for (const { id, channel } of robots) {
    const up = lines.get(channel)?.some(isUp);
    if (reportedUp.get(id) === up) continue;
    reportedUp.set(id, up);
    send("link", { robot_id: id, link: up === undefined ? undefined : up ? "up" : "down" });
  }
}

/**
 * @param {any} transport
 * @param {{ mode: string }} config
 * @returns {Line}
 */
export function addLine(transport, config) {
  const disconnect = transport.disconnect.bind(transport);
  /** @type {Line} */
  const line = {
    transport,
    channel: channelOf(config),
    mode: config.mode,
    publish: transport.publish.bind(transport),
    callService: transport.callService.bind(transport),
    sendActionGoal: transport.sendActionGoal.bind(transport),
    cancelActionGoal: transport.cancelActionGoal.bind(transport),
    disconnect: async () => {
      line.closing = true;
      if (localLines.delete(line) && !line.expiry) [...localLines].filter((other) => other.expiry).forEach(retire);
      try {
        await disconnect();
      } finally {
        line.closing = false;
      }
    },
    drops: 0,
  };
  lineOfTransport.set(transport, line);
  transport.onConnection((/** @type {string} */ status) => {
    if (line.mode === "local") localLines[status === "disconnected" ? "delete" : "add"](line);
    if (status === "connecting" || !lineOfTransport.has(transport)) return;
    if (status !== "connected") line.drops += 1;
    const others = (lines.get(line.channel) ?? []).filter((other) => other !== line && isUp(other));
    lines.set(line.channel, status === "connected" ? [line, ...others] : others);
    reportLinks();
  });
  return line;
}

/**
 * A connected line of that channel. A stop does not wait for the agent to need one.
 * @param {string} channel
 * @returns {Line | Promise<Line>}
 */
export function lineFor(channel) {
  const connected = lines.get(channel)?.find(isUp);
  connected?.expiry?.refresh();
  const known = connected ?? connecting.get(channel);
  if (known) return known;
  const dialled = dial(channel).finally(() => connecting.delete(channel));
  connecting.set(channel, dialled);
  return dialled;
}

/**
 * A new line, which stops use from then on.
 * @param {string} channel
 */
export async function dial(channel) {
  const transport = await createTransport(JSON.parse(channel));
  const line = /** @type {Line} */ (lineOfTransport.get(transport));
  try {
    await transport.connect();
  } finally {
    line.expiry = setTimeout(() => expire(line), OWN_LINE_IDLE_MS).unref();
  }
  if (!isUp(line)) throw new Error("the transport did not connect");
  return line;
}

/** @param {Line} line */
function expire(line) {
  const wouldCloseHosts = localLines.has(line) && [...localLines].some((other) => !other.expiry);
  if (wouldCloseHosts) line.expiry?.refresh();
  else retire(line);
}

/** @param {Line} line */
function retire(line) {
  clearTimeout(line.expiry);
  lineOfTransport.delete(line.transport);
  const others = (lines.get(line.channel) ?? []).filter((other) => other !== line);
  // Closing a good line says nothing about the robot's link.
  if (others.length === 0 && isUp(line)) lines.delete(line.channel);
  else lines.set(line.channel, others);
  reportLinks();
  line.disconnect().catch(() => {});
}
