// Checks and tracks action goals, and cancels each one by its own id.
import { isUp, connectionFor } from "./channels.mjs";
import { robotsOf } from "./fleet.mjs";
import { admit, currentWork } from "./gate.mjs";
import { notify } from "./link.mjs";
import { begin, end, requireRoom, activeMotions } from "./motion.mjs";

/** @typedef {import("./channels.mjs").Connection} Connection */

/** ROS 2 takes a zero id and a zero stamp to mean every goal of the action. */
const EVERY_GOAL = { goal_info: { goal_id: { uuid: Array(16).fill(0) }, stamp: { sec: 0, nanosec: 0 } } };

/** The statuses of a goal that did not succeed. @type {Record<number, string>} */
const FAILURES = { 5: "the goal was cancelled on the robot", 6: "the robot aborted the goal" };

/** The actions whose goals the user has told reins never to cancel. @type {Set<string>} */
let leftAlone = new Set();

/** @param {string[]} actions */
export function leaveAlone(actions) {
  leftAlone = new Set(actions);
}

/**
 * rosbridge_suite gives `result: true` even for a failed goal, and AgenticROS reads only that field.
 * @param {any} reply
 */
function withFailure(reply) {
  if (reply?.op !== "action_result" || (reply.result && !FAILURES[reply.status])) return reply;
  const { values, status } = reply;
  // In place of the result, a bridge may give the cause as text, such as "goal rejected".
  const reported = typeof values === "string" ? { error: values } : { error: FAILURES[status] ?? "the goal failed", ...values };
  return { ...reply, result: false, values: reported };
}

/**
 * Access to the rosbridge protocol underneath a transport, where goals have ids.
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
  // Ids must be unique, because rosbridge_suite 2.1.0 shares one table of goal ids among its clients.
  const nextId = owner.nextId?.bind(owner);
  const unique = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  if (nextId) owner.nextId = (/** @type {string} */ prefix) => `${nextId(prefix)}_${unique}`;
  /** @type {Wire} */
  const wire = { send: owner[method].bind(owner), lastGoalId: undefined, onResult: new Map() };
  owner[method] = (/** @type {any} */ operation) => {
    wire.send(operation);
    if (operation.op === "send_action_goal") wire.lastGoalId = operation.id;
  };
  // AgenticROS forgets a goal that has timed out, but the robot still answers it.
  owner.resolvePending = (/** @type {string} */ id, /** @type {unknown} */ result) => {
    wire.onResult.get(id)?.();
    resolvePending(id, withFailure(result));
  };
  return wire;
}

/**
 * Cancels every goal of the action. This is for a goal whose own connection or handle has been lost.
 * @param {string} channel
 * @param {string} action
 */
export async function cancelEveryGoal(channel, action) {
  const connection = await connectionFor(channel);
  const service = `${action}/_action/cancel_goal`;
  const { result, values } = await connection.callService({ service, type: "action_msgs/srv/CancelGoal", args: EVERY_GOAL });
  const REJECTED = 1;
  if (!result || values?.return_code === REJECTED) throw new Error(`${service} refused: ${JSON.stringify(values)}`);
}

/**
 * @param {Connection} connection
 * @param {Wire | undefined} wire
 * @param {{ action: string }} goal
 */
export async function sendGoal(connection, wire, goal) {
  const { action } = goal;
  const { channel, drops } = connection;
  const robotIds = robotsOf(action, channel);
  const key = Symbol(action);
  admit(action, robotIds);
  if (leftAlone.has(action.replace(/^\/*/, "/"))) return connection.sendActionGoal(goal);
  requireRoom(key);

  if (wire) wire.lastGoalId = undefined;
  const answer = connection.sendActionGoal(goal);
  const id = wire?.lastGoalId;
  if (wire && id === undefined) return answer;
  const forget = () => {
    if (id) wire?.onResult.delete(id);
    end(key);
  };
  if (id) wire?.onResult.set(id, forget);

  let awaited = true;
  const cancel = async () => {
    if (wire && isUp(connection) && connection.drops === drops) {
      wire.send({ op: "cancel_action_goal", id, action });
      return `cancel sent for ${action}`;
    }
    if (!wire) await connection.cancelActionGoal(action);
    if (activeMotions.has(key)) await cancelEveryGoal(channel, action);
    // Otherwise the robot will still send the goal's result, and that ends the tracking.
    if (wire || !awaited) forget();
    return `cancel sent for every goal of ${action}`;
  };

  return new Promise((resolve, reject) => {
    const stop = () => {
      // Reject here, because the robot's answer to a cancelled goal would look like success to the caller.
      reject(new Error(`reins stopped the goal on ${action}. A human operator must continue it.`));
      return cancel();
    };
    begin(key, { name: action, robotIds, channel, work: currentWork.getStore(), ending: { kind: "goal" }, stop });
    answer.then(
      (result) => {
        forget();
        resolve(result);
      },
      async (error) => {
        awaited = false;
        const mayRunOn = wire !== undefined || /timed? ?out/i.test(String(error));
        if (!mayRunOn) forget();
        else if (isUp(connection)) await cancel().catch((cause) => notify("alert", `${action} timed out and could not be cancelled: ${cause}`));
        reject(error);
      },
    );
  });
}

/**
 * Replaces AgenticROS's cancel, which sends a new id and so cancels nothing.
 * @param {Connection} connection
 * @param {string} action
 */
export async function cancelGoals(connection, action) {
  const open = [...activeMotions.values()].filter((motion) => motion.name === action && motion.channel === connection.channel);
  const work = currentWork.getStore();
  const own = open.filter((motion) => (work?.missionId ? motion.work === work : !motion.work?.missionId));
  await Promise.all(own.map((motion) => motion.stop()));
}
