// Checks each message to a robot against the halts and pauses that reins has reported.
import { AsyncLocalStorage } from "node:async_hooks";

import { robots } from "./fleet.mjs";

/**
 * One attempt of a step, or one direct call, with whatever it leaves running.
 * @typedef {object} Work
 * @property {number} began The value of `tick` when the work began.
 * @property {string} [robotId] The robot that the work named, which may differ from the one that it moves.
 * @property {string} [missionId]
 * @property {boolean} [byOperator]
 * @property {boolean} [mustFinish] The work is an uninterruptible step that is still running.
 * @property {AbortSignal} [signal]
 */

/** @type {AsyncLocalStorage<Work | undefined>} */
export const currentWork = new AsyncLocalStorage();
// Node.js 20 tracks promises only after the first `run`, and `enterWith` depends on that tracking.
currentWork.run({ began: 0 }, () => {});

let clock = 0;
/** @type {Set<string>} */
let halted = new Set();
/** While the whole fleet is halted, the robots that have been released. @type {string[] | null} */
let allBut = null;
/** @type {[robotId: string, missionId: string][]} */
let paused = [];
/** While this is set, every message is refused with this reason. @type {string | undefined} */
let lockdown = "reins has not yet said which robots are halted";
/** When each robot was last halted. Older work is refused even after a release. @type {Map<string, number>} */
const haltedAt = new Map();
let lastHaltAt = 0;
/** @type {Map<string, number>} */
const directCallsEndedAt = new Map();
let allEndedAt = 0;

export function tick() {
  return ++clock;
}

/** @param {{ halted: string[], all_but: string[] | null, paused: [string, string][] }} restrictions */
export function setRestrictions(restrictions) {
  for (const robotId of restrictions.halted.filter((id) => !halted.has(id))) {
    haltedAt.set(robotId, (lastHaltAt = tick()));
  }
  halted = new Set(restrictions.halted);
  allBut = restrictions.all_but;
  paused = restrictions.paused;
}

/** @param {string | undefined} cause */
export function setLockdown(cause) {
  if (cause) allEndedAt = tick();
  lockdown = cause;
}

/** @param {string[]} [robotIds] The default is every robot. */
export function endDirectCalls(robotIds = robots.map(({ id }) => id)) {
  for (const id of robotIds) directCallsEndedAt.set(id, tick());
}

/**
 * @param {string[]} robotIds This is empty if the message's robot cannot be determined.
 * @param {Work | undefined} work
 * @returns {string | undefined}
 */
function refusalReason(robotIds, work) {
  if (lockdown) return lockdown;
  const mayMove = (/** @type {string} */ id) => robotIds.length === 0 || robotIds.includes(id);
  // The fleet's halt also covers a robot that AgenticROS knows of and reins does not yet.
  const haltedWithFleet = robots.map(({ id }) => id).filter((id) => allBut !== null && !allBut.includes(id));
  const haltedId = [...halted, ...haltedWithFleet].find(mayMove);
  if (haltedId !== undefined) {
    return robotIds.length > 0 ? `${haltedId} is halted` : `it may reach ${haltedId}, which is halted`;
  }
  const holds = paused.filter(([robotId]) => mayMove(robotId));
  if (holds.length > 0 && !work?.byOperator && !holds.some(([, missionId]) => missionId === work?.missionId)) {
    return `an operator has paused mission ${holds[0][1]} on ${holds[0][0]}`;
  }
  if (!work) return undefined;
  const halts = robotIds.length > 0 ? robotIds.map((id) => haltedAt.get(id) ?? 0) : [lastHaltAt];
  const endings = work.missionId ? [] : [...directCallsEndedAt].filter(([id]) => mayMove(id)).map(([, at]) => at);
  const endedAt = Math.max(allEndedAt, ...endings, ...halts);
  return work.signal?.aborted || work.began < endedAt ? "the work that sent it has been stopped" : undefined;
}

/**
 * Throws unless the current work may send to `name`.
 * @param {string} name
 * @param {string[]} robotIds
 */
export function admit(name, robotIds) {
  const cause = refusalReason(robotIds, currentWork.getStore());
  if (cause) throw new Error(`reins refused ${name}: ${cause}. A human operator must continue it.`);
}
