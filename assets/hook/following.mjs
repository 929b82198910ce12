// Tracks the follow-me node on a robot, which drives it from a `start` command until a `stop`.
import { connectionFor } from "./channels.mjs";
import { robotsOf } from "./fleet.mjs";
import { admit, currentWork } from "./gate.mjs";
import { publishRefusal } from "./limits.mjs";
import { begin, end, requireRoom } from "./motion.mjs";

export const NODE_FOLLOWING = "following (node)";
const STOP = '{"action":"stop"}';

/**
 * @param {{ topic: string, msg: any }} message
 * @returns {"start" | "stop" | undefined}
 */
export function followCommand({ topic, msg }) {
  if (!topic.endsWith("/follow_me/cmd")) return undefined;
  try {
    const { action } = JSON.parse(msg.data);
    return action === "start" || action === "stop" ? action : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {import("./channels.mjs").Connection} connection
 * @param {{ topic: string, type: string, msg: any }} message A message that `followCommand` recognises.
 */
export function commandFollowing(connection, message) {
  const { topic } = message;
  const { channel } = connection;
  const key = `${NODE_FOLLOWING} ${channel} ${topic}`;
  if (followCommand(message) === "stop") {
    const sending = connection.publish(message);
    return sending instanceof Promise ? sending.then(() => end(key)) : end(key);
  }
  const robotIds = robotsOf(topic, channel);
  admit(topic, robotIds);
  const refusal = publishRefusal(topic, robotIds);
  if (refusal) throw new Error(refusal);
  requireRoom(key);
  const sending = connection.publish(message);
  const stop = () => stopFollowing(channel, topic, message.type);
  begin(key, { name: NODE_FOLLOWING, robotIds, channel, work: currentWork.getStore(), ending: { kind: "text", topic, text: STOP }, stop });
  return sending;
}

/**
 * @param {string} channel
 * @param {string} topic
 */
export async function stopFollowing(channel, topic, type = "std_msgs/msg/String") {
  await commandFollowing(await connectionFor(channel), { topic, type, msg: { data: STOP } });
  return `stop sent for ${NODE_FOLLOWING}`;
}
