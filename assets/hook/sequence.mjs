// The stop sequence: it cancels open goals, and then zeroes the velocities that are still active.
import { dial } from "./channels.mjs";
import { defaultVelocityTopics, robots } from "./fleet.mjs";
import { endDirectCalls } from "./gate.mjs";
import { cancelEveryGoal } from "./goals.mjs";
import { stopLeftover } from "./leftovers.mjs";
import { shownRobots, activeMotions } from "./motion.mjs";
import { zero } from "./velocities.mjs";

/**
 * @typedef {object} Stop
 * @property {"missions" | "agent" | "direct_calls" | "halt" | "shutdown"} scope
 * @property {string[]} robots
 * @property {string[]} [missions]
 * @property {Record<string, string[]>} [leftovers] For each robot, the motion that an earlier process left active.
 * @property {string[]} [linked] The robots whose default velocity topics reins zeroes over its own link.
 * @property {string} [channel] Stop only the motion that was sent on this channel.
 */

/** @typedef {{ robot_id: string, ok: boolean, detail: string }} Outcome */

/** @param {import("./motion.mjs").Motion} motion */
function isGoal(motion) {
  return motion.ending.kind === "goal";
}

/**
 * @param {Stop} stop
 * @param {import("./motion.mjs").Motion} motion
 */
function covers(stop, { work, robotIds, channel }) {
  const isOnRobots = robotIds.length === 0 || robotIds.some((id) => stop.robots.includes(id));
  switch (stop.scope) {
    case "missions":
      return !work?.mustFinish && (stop.missions ?? []).includes(work?.missionId ?? "");
    case "agent":
      return !work?.mustFinish && !work?.byOperator;
    case "direct_calls":
      return isOnRobots && !work?.missionId;
    case "halt":
      return isOnRobots;
    default:
      return (stop.channel ?? channel) === channel;
  }
}

/**
 * @param {Stop} stop
 * @returns {Promise<Outcome[]>} At least one outcome for each robot to which something was sent.
 */
export async function sendSequence(stop) {
  if (stop.scope === "agent") endDirectCalls();
  if (stop.scope === "direct_calls") endDirectCalls(stop.robots);
  const goalsFirst = [...activeMotions.values()].sort((a, b) => Number(isGoal(b)) - Number(isGoal(a)));
  const motions = goalsFirst.filter((motion) => covers(stop, motion));
  const sending = motions.map((motion) => ({ name: motion.name, robotIds: shownRobots(motion), sent: motion.stop() }));

  for (const robotId of stop.scope === "halt" ? stop.robots : []) {
    const robot = robots.find(({ id }) => id === robotId);
    if (!robot) {
      sending.push({ name: robotId, robotIds: [robotId], sent: Promise.reject(new Error("it is not in the configuration")) });
      continue;
    }
    for (const name of new Map(Object.entries(stop.leftovers ?? {})).get(robotId) ?? []) {
      sending.push({ name, robotIds: [robotId], sent: stopLeftover(robot, name) });
    }
    for (const topic of stop.linked?.includes(robotId) ? [] : defaultVelocityTopics(robot)) {
      const covered = motions.some(({ name, channel }) => name === topic && channel === robot.channel);
      if (!covered) sending.push({ name: topic, robotIds: [robotId], sent: zero(robot.channel, topic) });
    }
  }

  const outcomes = sending.map(async ({ name, robotIds, sent }) => {
    const outcome = await sent.then(
      (detail) => ({ ok: true, detail }),
      (error) => ({ ok: false, detail: `${name}: ${error?.message ?? error}` }),
    );
    return robotIds.map((robot_id) => ({ robot_id, ...outcome }));
  });
  return (await Promise.all(outcomes)).flat();
}

/**
 * A goal can hold up its connection to rosbridge, with the stop sequence behind it. So where a goal
 * has not ended, this sends the sequence again on a new connection.
 * @param {import("./motion.mjs").Motion[]} stopped The motion that was active before the first sequence.
 */
export async function resendOnNewConnection(stopped) {
  const open = [...activeMotions.values()].filter(isGoal);
  const channels = [...new Set(open.map((goal) => goal.channel))].filter((channel) => JSON.parse(channel).mode === "rosbridge");
  const sendOn = async (/** @type {string} */ channel) => {
    await dial(channel);
    const again = [...stopped.filter((motion) => !isGoal(motion)), ...open].filter((motion) => motion.channel === channel);
    await Promise.allSettled(again.map((motion) => (isGoal(motion) ? cancelEveryGoal(channel, motion.name) : motion.stop())));
  };
  await Promise.allSettled(channels.map(sendOn));
}
