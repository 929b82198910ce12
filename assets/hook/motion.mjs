// The goals and velocities that are still standing, which is why a robot may be moving.
import { setTimeout as sleep } from "node:timers/promises";
import { defaultId } from "./fleet.mjs";
import { send } from "./link.mjs";

/**
 * @typedef {object} Motion
 * @property {string} name The final ROS name.
 * @property {string[]} robotIds Empty when it cannot be attributed.
 * @property {import("./gate.mjs").Work | undefined} work
 * @property {string} channel
 * @property {() => Promise<string>} stop Sends what ends it, and says what it sent.
 */

/** Past this, new motion is refused: what is not tracked could not be stopped. */
const MOST_STANDING = 4096;
const RESULT_PATIENCE_MS = 2000;
const RESULT_POLL_MS = 10;

/** @type {Map<unknown, Motion>} */
export const standing = new Map();
let lastSent = "{}";

/**
 * The lanes that show it.
 * @param {Motion} motion
 */
export function lanes(motion) {
  return motion.robotIds.length > 0 ? motion.robotIds : [motion.work?.robotId ?? defaultId];
}

function report() {
  /** @type {Map<string, Set<string>>} */
  const names = new Map();
  for (const motion of standing.values()) {
    for (const robotId of lanes(motion)) names.set(robotId, (names.get(robotId) ?? new Set()).add(motion.name));
  }
  const motion = Object.fromEntries([...names].map(([robotId, own]) => [robotId, [...own]]));
  if (JSON.stringify(motion) === lastSent) return;
  lastSent = JSON.stringify(motion);
  send("motion", { motion });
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
  standing.set(key, motion);
  report();
}

/**
 * Gives the robots a moment to answer cancelled goals, before the way to hear them is closed.
 * @param {string} [channel] Only what went out on this one.
 */
export async function awaitResults(channel) {
  const isOpen = () => [...standing.values()].some((motion) => (channel ?? motion.channel) === motion.channel);
  for (let waited = 0; isOpen() && waited < RESULT_PATIENCE_MS; waited += RESULT_POLL_MS) await sleep(RESULT_POLL_MS);
}

/** @param {unknown} key */
export function end(key) {
  if (standing.delete(key)) report();
}
