// Tracks the goals and velocities that are still active, and so may be moving a robot.
import { setTimeout as sleep } from "node:timers/promises";
import { defaultId } from "./fleet.mjs";
import { send } from "./link.mjs";

/**
 * Tells reins how to end a motion over the robot link, without help from this process.
 * @typedef {{ kind: "goal" } | { kind: "velocity", is_stamped: boolean } | { kind: "text", topic: string, text: string }} Ending
 */

/**
 * @typedef {object} Motion
 * @property {string} name The fully resolved ROS name.
 * @property {string[]} robotIds This is empty if the robot cannot be determined.
 * @property {import("./gate.mjs").Work | undefined} work
 * @property {string} channel
 * @property {Ending} ending
 * @property {() => Promise<string>} stop Sends the cancel or the zero, and describes what it sent.
 */

/** Beyond this many, new motion is refused, because motion that is not tracked could not be stopped. */
const MAX_MOTIONS = 4096;
const RESULT_TIMEOUT_MS = 2000;
const RESULT_POLL_MS = 10;

/** `reported` is the last report of that motion to reins. @type {Map<unknown, Motion & { id: number, reported: string }>} */
export const activeMotions = new Map();
let lastId = 0;

/**
 * Returns the robots under which the console shows this motion.
 * @param {Motion} motion
 */
export function shownRobots(motion) {
  return motion.robotIds.length > 0 ? motion.robotIds : [motion.work?.robotId ?? defaultId];
}

/** @param {unknown} key */
export function requireRoom(key) {
  if (activeMotions.size >= MAX_MOTIONS && !activeMotions.has(key)) {
    throw new Error(`reins refused it: ${MAX_MOTIONS} goals and velocities are standing.`);
  }
}

/**
 * @param {unknown} key
 * @param {Motion} motion
 */
export function begin(key, motion) {
  const { name, ending, work } = motion;
  const before = activeMotions.get(key);
  const id = before?.id ?? ++lastId;
  const owner = { mission_id: work?.missionId, by_operator: work?.byOperator, must_finish: work?.mustFinish };
  const began = { id, name, ending, robot_ids: shownRobots(motion), ...owner };
  const reported = JSON.stringify([began, work?.began]);
  activeMotions.set(key, { ...motion, id, reported });
  // Report only changes, because a loop publishes its velocity many times a second.
  if (reported !== before?.reported) send("motion_began", began);
}

/**
 * Gives the robots a moment to answer cancelled goals, before their connection is closed.
 * @param {string} [channel] Wait only for motion that was sent on this channel.
 */
export async function awaitResults(channel, timeoutMs = RESULT_TIMEOUT_MS) {
  const isOpen = () => [...activeMotions.values()].some((motion) => (channel ?? motion.channel) === motion.channel);
  for (let waited = 0; isOpen() && waited < timeoutMs; waited += RESULT_POLL_MS) await sleep(RESULT_POLL_MS);
}

/** @param {unknown} key */
export function end(key) {
  const id = activeMotions.get(key)?.id;
  if (activeMotions.delete(key)) send("motion_ended", id);
}
