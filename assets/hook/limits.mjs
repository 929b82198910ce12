// Checks published messages against the policy. A publish cannot wait for reins, because OpenClaw does not await it.
import { currentWork } from "./gate.mjs";
import { send } from "./link.mjs";

/**
 * @typedef {object} Limits
 * @property {number | null} max_speed
 * @property {number | null} max_angular_speed
 * @property {boolean} dry_run
 * @property {boolean} has_mcp reins has admitted each direct call before AgenticROS got it.
 * @property {boolean} judges_velocities reins must judge a direct velocity by more than its speed.
 * @property {boolean} judges_messages reins must judge any other direct publish.
 */

const USE_A_MISSION =
  "here a direct publish can neither be checked against the policy nor wait for approval. " +
  "Send it with run_mission, as a drive_base or publish_topic step";

/** @type {Limits} */
let limits = { max_speed: null, max_angular_speed: null, dry_run: false, has_mcp: true, judges_velocities: false, judges_messages: false };
/** A loop publishes many times a second, so only its first refusal is reported. @type {WeakSet<object>} */
const reported = new WeakSet();

/** @param {Limits} next */
export function setLimits(next) {
  limits = next;
}

/** Whether the current work is a direct call by the agent that reins has not seen. */
export function isUnseenCall() {
  const work = currentWork.getStore();
  return !limits.has_mcp && work !== undefined && !work.missionId;
}

/**
 * @param {string} key
 * @param {number | null} limit
 * @param {string} unit
 * @param {unknown} vector
 * @returns {string | undefined}
 */
function speedFault(key, limit, unit, vector) {
  const parts = typeof vector === "object" ? Object.values(vector ?? {}) : [vector ?? 0];
  const speed = Math.hypot(...parts.map(Number));
  if (limit === null || speed <= limit + 1e-9) return undefined;
  const shown = (/** @type {number} */ measure) => Number(measure.toFixed(3));
  const fault = Number.isFinite(speed) ? `${shown(speed)} ${unit} is ${shown(speed - limit)} over the limit` : "it is no number";
  return `${key}: ${fault}. At most ${limit} ${unit} would pass`;
}

/**
 * Returns the words for the agent, if this message may not be published.
 * @param {string} topic
 * @param {string[]} robotIds
 * @param {any} [velocity] The message, if it is a Twist or a TwistStamped.
 * @returns {string | undefined}
 */
export function publishRefusal(topic, robotIds, velocity) {
  const twists = velocity ? [velocity, velocity.twist] : [];
  const speeding = twists
    .flatMap((twist) => [
      speedFault("max_speed", limits.max_speed, "m/s", twist?.linear),
      speedFault("max_angular_speed", limits.max_angular_speed, "rad/s", twist?.angular),
    ])
    .find(Boolean);
  const needsReins = isUnseenCall() && (velocity ? limits.judges_velocities : limits.judges_messages);
  const fault = (!limits.dry_run && speeding) || (needsReins ? USE_A_MISSION : undefined);
  const work = currentWork.getStore() ?? limits;
  // In a dry run, reins has already reported any publish that it admitted.
  if ((fault ?? (speeding && isUnseenCall())) && !reported.has(work)) {
    reported.add(work);
    const message = `${fault ? "refused" : "dry run: would refuse"} to publish on ${topic}: ${fault ?? speeding}`;
    send("notice", { level: "warning", robot_id: robotIds[0], message });
  }
  return fault && `Refused by reins, and not sent: ${fault}.`;
}
