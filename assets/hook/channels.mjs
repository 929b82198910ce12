// The live transports. AgenticROS replaces one that has dropped, so they are found by configuration.
import { robots } from "./fleet.mjs";
import { send } from "./link.mjs";

/**
 * A transport, with its methods as they were before they were gated.
 * @typedef {object} Line
 * @property {any} transport
 * @property {string} channel
 * @property {(message: { topic: string, type: string, msg: object }) => unknown} publish
 * @property {(request: object) => Promise<any>} callService
 * @property {(goal: object) => Promise<any>} sendActionGoal
 * @property {(action: string) => Promise<void>} cancelActionGoal
 * @property {number} drops How often it has lost its connection.
 */

/** @type {Map<string, Line[]>} */
const lines = new Map();
/** @type {Map<string, Promise<Line>>} */
const connecting = new Map();
/** @type {Map<string, boolean>} */
const reportedUp = new Map();
/** @type {(config: object) => Promise<any>} */
let createTransport;

/** @param {typeof createTransport} supervisedFactory */
export function useFactory(supervisedFactory) {
  createTransport = supervisedFactory;
}

/** @param {Line} line */
export function isUp(line) {
  return line.transport.getStatus() === "connected";
}

export function reportLinks() {
  for (const { id, channel } of robots) {
    const up = lines.get(channel)?.some(isUp);
    if (up === undefined || reportedUp.get(id) === up) continue;
    reportedUp.set(id, up);
    send("link", { robot_id: id, link: up ? "up" : "down" });
  }
}

/**
 * @param {any} transport
 * @param {object} config
 * @returns {Line}
 */
export function addLine(transport, config) {
  /** @type {Line} */
  const line = {
    transport,
    channel: JSON.stringify(config),
    publish: transport.publish.bind(transport),
    callService: transport.callService.bind(transport),
    sendActionGoal: transport.sendActionGoal.bind(transport),
    cancelActionGoal: transport.cancelActionGoal.bind(transport),
    drops: 0,
  };
  transport.onConnection((/** @type {string} */ status) => {
    if (status === "connecting") return;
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
  const known = lines.get(channel)?.find(isUp) ?? connecting.get(channel);
  if (known) return known;
  const dialled = dial(channel).finally(() => connecting.delete(channel));
  connecting.set(channel, dialled);
  return dialled;
}

/** @param {string} channel */
async function dial(channel) {
  const transport = await createTransport(JSON.parse(channel));
  await transport.connect();
  const line = lines.get(channel)?.find(isUp);
  if (!line) throw new Error("the transport did not connect");
  return line;
}
