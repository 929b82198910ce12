// Checks each published message, and remembers each topic whose last velocity was not zero.
import { setTimeout as sleep } from "node:timers/promises";
import { connectionFor } from "./channels.mjs";
import { robotsOf } from "./fleet.mjs";
import { admit, currentWork } from "./gate.mjs";
import { publishRefusal } from "./limits.mjs";
import { send } from "./link.mjs";
import { activeMotions, begin, end, requireRoom } from "./motion.mjs";

const TWIST = "geometry_msgs/msg/Twist";
export const VELOCITY_TYPE = /^geometry_msgs\/(msg\/)?Twist(Stamped)?$/;
/** A topic may drop messages, so the zero is sent as many times as AgenticROS's own stop sends it. */
const ZEROES = 5;
/** DDS drops what a new publisher sends before its subscribers have matched it. */
const MATCHING_MS = 500;
const MAX_TOPICS = 4096;

/**
 * The last velocity on each topic. A zero ends that one only, and not one published while it was being sent.
 * @type {Map<string, { type: string, frame: unknown }>}
 */
const lastVelocities = new Map();

/**
 * @param {string} channel
 * @param {string} topic
 */
function keyOf(channel, topic) {
  return `${channel} ${topic.replace(/^\/*/, "/")}`;
}

/**
 * @param {unknown} value
 * @returns {boolean}
 */
function isAllZero(value) {
  return typeof value === "object" && value !== null ? Object.values(value).every(isAllZero) : value === 0;
}

/** @param {any} msg */
function isZeroVelocity(msg) {
  return isAllZero({ ...msg, header: 0 });
}

/**
 * @param {boolean} isStamped
 * @param {unknown} [frame]
 */
function zeroMessage(isStamped, frame) {
  const twist = { linear: { x: 0, y: 0, z: 0 }, angular: { x: 0, y: 0, z: 0 } };
  // Controllers drop a stamped velocity that looks old.
  const stamp = { sec: Math.floor(Date.now() / 1000), nanosec: (Date.now() % 1000) * 1e6 };
  return isStamped ? { header: { stamp, frame_id: frame ?? "" }, twist } : twist;
}

/**
 * A zero of the wrong type is dropped, and spoils the topic for the right one. So no type is guessed
 * where the transport can find it.
 * @param {import("./channels.mjs").Connection} connection
 * @param {string} topic
 * @param {{ type?: string, frame?: unknown }} known
 * @returns {{ topic: string, type?: string, msg: object }[]}
 */
function zeroesFor(connection, topic, known) {
  const type = known.type ?? (connection.mode === "zenoh" ? TWIST : connection.transport.resolveTopicType?.(topic));
  if (type) return VELOCITY_TYPE.test(type) ? [{ topic, type, msg: zeroMessage(type.endsWith("Stamped"), known.frame) }] : [];
  // rosbridge takes the topic's own type, and refuses the form that does not fit it.
  return connection.mode === "local" ? [] : [false, true].map((isStamped) => ({ topic, msg: zeroMessage(isStamped) }));
}

/**
 * @param {string} channel
 * @param {string} topic
 * @param {string} [listedType] The type to use if this process has sent nothing on the topic.
 * @returns {Promise<string>}
 */
export async function zero(channel, topic, listedType) {
  const key = keyOf(channel, topic);
  const connection = await connectionFor(channel);
  const last = lastVelocities.get(key);
  const zeroes = zeroesFor(connection, topic, last ?? { type: listedType });
  if (zeroes.length === 0) return `nothing takes a velocity on ${topic}`;
  const sendAll = () => Promise.all(Array.from({ length: ZEROES }, () => zeroes.map((each) => connection.publish(each))).flat());
  await sendAll();
  if (connection.mode === "local" && !last) {
    await sleep(MATCHING_MS);
    if (!lastVelocities.has(key)) await sendAll();
  }
  if (lastVelocities.get(key) === last) end(key);
  return `zero sent to ${topic}`;
}

/**
 * @param {import("./channels.mjs").Connection} connection
 * @param {{ topic: string, type: string, msg: any }} message
 */
export function publish(connection, message) {
  const { topic, msg } = message;
  const { channel } = connection;
  const key = keyOf(channel, topic);
  // rosbridge takes a message with no type for the type that the topic already has.
  const looksLikeOne = /cmd_vel/.test(topic) && !message.type;
  const type = looksLikeOne ? (lastVelocities.get(key)?.type ?? TWIST) : String(message.type).trim();
  const isVelocity = VELOCITY_TYPE.test(type);

  if (isVelocity && isZeroVelocity(msg)) {
    const sending = connection.publish(message);
    const last = lastVelocities.get(key);
    // A zero of another type may never reach the subscriber that took the velocity.
    const isOfItsType = type.endsWith("Stamped") === last?.type.endsWith("Stamped");
    const ends = () => isOfItsType && lastVelocities.get(key) === last && end(key);
    if (sending instanceof Promise) return sending.then(() => void ends());
    return void ends();
  }
  const robotIds = robotsOf(topic, channel);
  admit(topic, robotIds);
  const refusal = publishRefusal(topic, robotIds, isVelocity ? msg : undefined);
  if (refusal) {
    // A loop meant to replace its last velocity, so that one must not stand.
    const standing = activeMotions.get(key);
    if (standing && standing.work === currentWork.getStore()) standing.stop().catch(() => {});
    throw new Error(refusal);
  }
  if (!isVelocity) return connection.publish(message);

  requireRoom(key);
  const sending = connection.publish(message);
  lastVelocities.delete(key);
  lastVelocities.set(key, { type, frame: msg?.header?.frame_id });
  if (lastVelocities.size > MAX_TOPICS) lastVelocities.delete(lastVelocities.keys().next().value ?? "");
  const ending = /** @type {const} */ ({ kind: "velocity", is_stamped: type.endsWith("Stamped") });
  begin(key, { name: topic, robotIds, channel, work: currentWork.getStore(), ending, stop: () => zero(channel, topic) });
  send("velocity_set", activeMotions.get(key)?.id);
  return sending;
}
