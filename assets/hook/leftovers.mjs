// Ends the goals and velocities that an earlier process left active. Only their names are known.
import { connectionFor } from "./channels.mjs";
import { core, defaultVelocityTopics } from "./fleet.mjs";
import { NODE_FOLLOWING, stopFollowing } from "./following.mjs";
import { cancelEveryGoal } from "./goals.mjs";
import { VELOCITY_TYPE, zero } from "./velocities.mjs";

/** A robot without rosapi may never answer, and the stop must not wait for it. */
const LISTING_TIMEOUT_MS = 1000;

/**
 * @param {string} channel
 * @param {string} name
 * @returns {Promise<string | undefined>} The type of the velocity topic of that name, if there is one.
 */
async function velocityType(channel, name) {
  const { transport } = await connectionFor(channel);
  const late = new Promise((done) => setTimeout(done, LISTING_TIMEOUT_MS, []).unref());
  /** @type {{ name: string, type: string }[]} */
  const topics = await Promise.race([transport.listTopics(), late]).catch(() => []);
  return topics.find((topic) => topic.name === name && VELOCITY_TYPE.test(topic.type))?.type;
}

/**
 * @param {import("./fleet.mjs").Robot} robot
 * @param {string} name
 * @returns {Promise<string>} A description of what was sent.
 */
export async function stopLeftover(robot, name) {
  const { channel } = robot;
  if (name === NODE_FOLLOWING) return stopFollowing(channel, core.toNamespacedTopicFull(robot.namespace, "/follow_me/cmd"));
  if (name.startsWith("following (")) return `${name} ended with its process`;
  const type = await velocityType(channel, name);
  if (type || /vel(ocity)?(?![a-z])/.test(name) || defaultVelocityTopics(robot).includes(name)) return zero(channel, name, type);
  await cancelEveryGoal(channel, name);
  return `cancel sent for ${name}`;
}
