// Gates action goals, and cancels them so that the robot knows which goal is meant.
import { isUp, lineFor } from "./channels.mjs";
import { attribute } from "./fleet.mjs";
import { admit, currentWork } from "./gate.mjs";
import { notify } from "./link.mjs";
import { begin, end, requireRoom, standing } from "./motion.mjs";

/** @typedef {import("./channels.mjs").Line} Line */

/** ROS 2 takes a zero id and a zero stamp to mean every goal of the action. */
const EVERY_GOAL = { goal_info: { goal_id: { uuid: Array(16).fill(0) }, stamp: { sec: 0, nanosec: 0 } } };

/**
 * The rosbridge protocol underneath a transport, where goals have ids.
 * @typedef {object} Wire
 * @property {(operation: object) => void} send
 * @property {string | undefined} lastGoalId
 * @property {Map<string, () => void>} onResult
 */

/**
 * @param {any} transport
 * @returns {Wire | undefined}
 */
export function tapWire(transport) {
  const [owner, method] = transport.client ? [transport.client, "send"] : [transport, "sendOverDataChannel"];
  if (typeof owner[method] !== "function" || typeof owner.resolvePending !== "function") return undefined;
  const resolvePending = owner.resolvePending.bind(owner);
  /** @type {Wire} */
  const wire = { send: owner[method].bind(owner), lastGoalId: undefined, onResult: new Map() };
  owner[method] = (/** @type {any} */ operation) => {
    wire.send(operation);
    if (operation.op === "send_action_goal") wire.lastGoalId = operation.id;
  };
  // AgenticROS forgets a goal that has timed out, but the robot still answers it.
  owner.resolvePending = (/** @type {string} */ id, /** @type {unknown} */ result) => {
    wire.onResult.get(id)?.();
    resolvePending(id, result);
  };
  return wire;
}

/**
 * For a goal whose own connection or handle is gone.
 * @param {string} channel
 * @param {string} action
 */
export async function cancelEveryGoal(channel, action) {
  const line = await lineFor(channel);
  const service = `${action}/_action/cancel_goal`;
  const { result, values } = await line.callService({ service, type: "action_msgs/srv/CancelGoal", args: EVERY_GOAL });
  const REJECTED = 1;
  if (!result || values?.return_code === REJECTED) throw new Error(`${service} refused: ${JSON.stringify(values)}`);
}

/**
 * @param {Line} line
 * @param {Wire | undefined} wire
 * @param {{ action: string }} goal
 */
export async function sendGoal(line, wire, goal) {
  const { action } = goal;
  const { channel, drops } = line;
  const robotIds = attribute(action, channel);
  const key = Symbol(action);
  admit(action, robotIds);
  requireRoom(key);

  if (wire) wire.lastGoalId = undefined;
  const answer = line.sendActionGoal(goal);
  const id = wire?.lastGoalId;
  if (wire && id === undefined) return answer;
  const forget = () => {
    if (id) wire?.onResult.delete(id);
    end(key);
  };
  if (id) wire?.onResult.set(id, forget);

  let awaited = true;
  const cancel = async () => {
    if (wire && isUp(line) && line.drops === drops) {
      wire.send({ op: "cancel_action_goal", id, action });
    } else {
      if (!wire) await line.cancelActionGoal(action);
      if (standing.has(key)) await cancelEveryGoal(channel, action);
      // Otherwise the robot's own result is still to come, and ends it.
      if (wire || !awaited) forget();
    }
    return `cancel sent for ${action}`;
  };

  return new Promise((resolve, reject) => {
    const stop = () => {
      // The robot answers a cancelled goal like any other, and the caller would read success.
      reject(new Error(`reins stopped the goal on ${action}. A human operator must continue it.`));
      return cancel();
    };
    begin(key, { name: action, robotIds, channel, work: currentWork.getStore(), stop });
    answer.then(
      (result) => {
        forget();
        resolve(result);
      },
      async (error) => {
        awaited = false;
        const mayRunOn = wire !== undefined || /timed? ?out/i.test(String(error));
        if (!mayRunOn) forget();
        else if (isUp(line)) await cancel().catch((cause) => notify("alert", `${action} timed out and could not be cancelled: ${cause}`));
        reject(error);
      },
    );
  });
}

/**
 * Takes the place of AgenticROS's cancel, which carries a new id and so cancels nothing.
 * @param {Line} line
 * @param {string} action
 */
export async function cancelGoals(line, action) {
  const open = [...standing.values()].filter((motion) => motion.name === action && motion.channel === line.channel);
  const work = currentWork.getStore();
  const meant = open.filter((motion) => (work?.missionId ? motion.work === work : !motion.work?.missionId));
  await Promise.all(meant.map((motion) => motion.stop()));
}
