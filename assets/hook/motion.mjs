// The goals and velocities that are still standing, which is why a robot may be moving.
import { setTimeout as sleep } from "node:timers/promises";
import { defaultId } from "./fleet.mjs";
import { send } from "./link.mjs";

/**
 * How reins ends it over its own link, which needs nothing of this process.
 * @typedef {{ kind: "goal" } | { kind: "velocity", is_stamped: boolean } | { kind: "text", topic: string, text: string }} Ending
 */

/**
 * @typedef {object} Motion
 * @property {string} name The final ROS name.
 * @property {string[]} robotIds Empty when it cannot be attributed.
 * @property {import("./gate.mjs").Work | undefined} work
 * @property {string} channel
 * @property {Ending} ending
 * @property {() => Promise<string>} stop Sends what ends it, and says what it sent.
 */

/** Past this, new motion is refused: what is not tracked could not be stopped. */
const MOST_STANDING = 4096;
const RESULT_PATIENCE_MS = 2000;
const RESULT_POLL_MS = 10;

/** `told` is what reins last heard of it. @type {Map<unknown, Motion & { id: number, told: string }>} */
export const standing = new Map();
let lastId = 0;

/**
 * The lanes that show it.
 * @param {Motion} motion
 */
export function lanes(motion) {
  return motion.robotIds.length > 0 ? motion.robotIds : [motion.work?.robotId ?? defaultId];
}

/** @param {unknown} key */
export function requireRoom(key) {
  if (standing.size >= MOST_STANDING && !standing.has(key)) {
    throw new Error(`reins refused it: ${MOST_STANDING} goals and velocities are standing.`);
  }
}

/**
 * @param {unknown} key
 * @param {Motion} motion
 */
export function begin(key, motion) {
  const { name, ending, work } = motion;
  const before = standing.get(key);
  const id = before?.id ?? ++lastId;
  const owner = { mission_id: work?.missionId, by_operator: work?.byOperator, must_finish: work?.mustFinish };
  const began = { id, name, ending, robot_ids: lanes(motion), ...owner };
  const told = JSON.stringify([began, work?.began]);
  standing.set(key, { ...motion, id, told });
  // A loop publishes its velocity many times a second.
  if (told !== before?.told) send("began", began);
}

/**
 * Gives the robots a moment to answer cancelled goals, before the way to hear them is closed.
 * @param {string} [channel] Only what went out on this one.
 */
export async function awaitResults(channel, patienceMs = RESULT_PATIENCE_MS) {
  const isOpen = () => [...standing.values()].some((motion) => (channel ?? motion.channel) === motion.channel);
  for (let waited = 0; isOpen() && waited < patienceMs; waited += RESULT_POLL_MS) await sleep(RESULT_POLL_MS);
}

/** @param {unknown} key */
export function end(key) {
  const id = standing.get(key)?.id;
  if (standing.delete(key)) send("ended", { id });
}
