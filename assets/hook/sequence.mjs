// The stop sequence: cancels open goals, then zeroes the velocities left standing.
import { defaultVelocityTopics, robots } from "./fleet.mjs";
import { endDirectCalls } from "./gate.mjs";
import { stopLeftover } from "./leftovers.mjs";
import { lanes, standing } from "./motion.mjs";
import { zero } from "./velocities.mjs";

/**
 * @typedef {object} Stop
 * @property {"missions" | "agent" | "halt" | "shutdown"} scope
 * @property {string[]} robots
 * @property {string[]} [missions]
 * @property {Record<string, string[]>} [leftovers] By robot, what an earlier process left standing.
 * @property {string} [channel] Only what went out on this one.
 */

/** @typedef {{ robot_id: string, ok: boolean, detail: string }} Outcome */

/**
 * @param {Stop} stop
 * @param {import("./motion.mjs").Motion} motion
 */
function covers(stop, { work, robotIds, channel }) {
  switch (stop.scope) {
    case "missions":
      return !work?.mustFinish && (stop.missions ?? []).includes(work?.missionId ?? "");
    case "agent":
      return !work?.mustFinish && !work?.byOperator;
    case "halt":
      return robotIds.length === 0 || robotIds.some((id) => stop.robots.includes(id));
    default:
      return (stop.channel ?? channel) === channel;
  }
}

/**
 * @param {Stop} stop
 * @returns {Promise<Outcome[]>} One or more for each robot that it concerns.
 */
export async function sendSequence(stop) {
  if (stop.scope === "agent") endDirectCalls();
  // A goal's key is a symbol, and a velocity's is text.
  const goalsFirst = [...standing].sort(([a], [b]) => Number(typeof b === "symbol") - Number(typeof a === "symbol"));
  const motions = goalsFirst.map(([, motion]) => motion).filter((motion) => covers(stop, motion));
  const sending = motions.map((motion) => ({ name: motion.name, robotIds: lanes(motion), sent: motion.stop() }));

  for (const robotId of stop.scope === "halt" ? stop.robots : []) {
    const robot = robots.find(({ id }) => id === robotId);
    if (!robot) {
      sending.push({ name: robotId, robotIds: [robotId], sent: Promise.reject(new Error("it is not in the configuration")) });
      continue;
    }
    for (const name of new Map(Object.entries(stop.leftovers ?? {})).get(robotId) ?? []) {
      sending.push({ name, robotIds: [robotId], sent: stopLeftover(robot, name) });
    }
    for (const topic of defaultVelocityTopics(robot)) {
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
