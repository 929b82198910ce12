// The configured robots, and which of them a ROS name belongs to.
import { notify, send } from "./link.mjs";

/**
 * @typedef {object} Robot
 * @property {string} id
 * @property {string} namespace The ROS namespace, with no leading or trailing slash.
 * @property {any} transport The configuration of its transport.
 * @property {string} channel That configuration as text. Robots that share a transport have the same channel.
 */

const DDS_VARIABLES = ["ROS_DOMAIN_ID", "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"];

/** The real `@agenticros/core`. @type {any} */
export let core;
/** @type {Robot[]} */
export let robots = [];
export let defaultId = "";
/** @type {any} */
let config;
let lastSent = "";
/** @type {() => void} */
let onChange = () => {};

/**
 * @param {any} realCore
 * @param {() => void} changed Called after the robots have changed.
 */
export function useCore(realCore, changed) {
  core = realCore;
  onChange = changed;
}

/**
 * `reconnect` is left out, because OpenClaw changes it before the configuration reaches the factory.
 * @param {object} transportConfig
 */
export function channelOf(transportConfig) {
  return JSON.stringify(transportConfig, (key, value) => (key === "reconnect" ? undefined : value));
}

export function isConfigured() {
  return config !== undefined;
}

/**
 * Reports the robots to reins when they change. AgenticROS reads its configuration again for each call.
 * @param {any} next
 */
export function loadConfig(next) {
  if (next === config) return;
  config = next;
  try {
    defaultId = core.getActiveRobotId(config);
    /** @type {any[]} */
    const listed = core.listRobots(config);
    const described = listed.map(({ id, name, kind, namespace }) => {
      const transport = core.getTransportConfigForRobot(config, id);
      const robot = { id, namespace: bare(namespace), transport, channel: channelOf(transport) };
      const record = { robot_id: id, name, kind, default: id === defaultId, transport: transport.mode };
      return { robot, record };
    });
    robots = described.map(({ robot }) => robot);
    const capabilities = core.listAllCapabilities(config);
    const wire = described.map(({ robot, record }) => ({ record, namespace: robot.namespace, route: routeOf(robot, capabilities) }));
    if (JSON.stringify(wire) === lastSent) return;
    lastSent = JSON.stringify(wire);
    send("robots", wire);
    send("capabilities", capabilities);
    onChange();
  } catch (error) {
    notify("alert", `the robots of AgenticROS's configuration could not be read: ${error}`);
  }
}

/**
 * Returns what reins needs in order to open its own robot link to that robot.
 * @param {Robot} robot
 * @param {any[]} capabilities
 */
function routeOf(robot, capabilities) {
  const { namespace, transport } = robot;
  const actions = capabilities.map(({ implementation }) => implementation?.action).filter((action) => typeof action === "string");
  return {
    url: transport.rosbridge?.url,
    domain: transport.local?.domainId,
    variables: Object.fromEntries(DDS_VARIABLES.map((name) => [name, process.env[name]])),
    namespaces: namespace ? [namespace, rewritten(namespace)] : [""],
    actions: actions.map((action) => core.toNamespacedTopic(namespace, action)),
    velocity_topics: defaultVelocityTopics(robot),
  };
}

/** @param {unknown} name */
function bare(name) {
  return String(name ?? "").trim().replace(/^\/+|\/+$/g, "");
}

/**
 * AgenticROS rewrites `/amr/cmd_vel` to this namespace.
 * @param {string} namespace
 */
function rewritten(namespace) {
  return `robot${namespace.replaceAll("-", "")}`;
}

/**
 * Returns the robots that a fully resolved ROS name may move, or none if that cannot be determined.
 * @param {string} name
 * @param {string} channel
 * @returns {string[]}
 */
export function robotsOf(name, channel) {
  const onChannel = robots.filter((robot) => robot.channel === channel);
  const candidates = onChannel.length > 0 ? onChannel : robots;
  const path = bare(name);
  const named = candidates.filter(
    ({ namespace }) => namespace && [namespace, rewritten(namespace)].some((own) => path.startsWith(`${own}/`)),
  );
  if (named.length > 0) return named.map((robot) => robot.id);
  if (candidates.length === 1) return [candidates[0].id];
  const rootLevel = !path.includes("/");
  return candidates.filter((robot) => rootLevel && !robot.namespace).map((robot) => robot.id);
}

/**
 * Returns the topics on which AgenticROS's own tools drive this robot by default.
 * @param {Robot} robot
 * @returns {string[]}
 */
export function defaultVelocityTopics(robot) {
  const configured = config.teleop?.cmdVelTopic?.trim() || "/cmd_vel";
  const topics = [configured, "/cmd_vel"].map((topic) => core.toNamespacedTopic(robot.namespace, topic));
  if (/^(?!robot)[^/]+$/i.test(robot.namespace)) topics.push(`/${rewritten(robot.namespace)}/cmd_vel`);
  return [...new Set(topics)].filter((topic) => {
    const owners = robotsOf(topic, robot.channel);
    return owners.length === 0 || owners.includes(robot.id);
  });
}
