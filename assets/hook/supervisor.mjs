// Wraps AgenticROS's core and transports, and handles the messages from reins.
import { admitted, setCallVerdict } from "./calls.mjs";
import { addConnection, agenticrosHasOtherConnection, isUp, reportLinks, useFactory } from "./channels.mjs";
import { stopWithoutReins, close, exitWithoutReins, stopBeforeSignals } from "./endings.mjs";
import { robotsOf, isConfigured, loadConfig, useCore } from "./fleet.mjs";
import { commandFollowing, followCommand } from "./following.mjs";
import { admit, currentWork, setRestrictions, tick } from "./gate.mjs";
import { cancelGoals, leaveAlone, sendGoal, tapWire } from "./goals.mjs";
import { isUnseenCall, setLimits } from "./limits.mjs";
import { notify, open, send } from "./link.mjs";
import { awaitResults } from "./motion.mjs";
import { acceptWork, callTool, endOperatorsRuns, runMission, runs } from "./runs.mjs";
import { sendSequence } from "./sequence.mjs";
import { publish } from "./velocities.mjs";

const CORE_NEEDS = [
  "runMission", "listRobots", "listAllCapabilities", "resolveRobotFromArgs", "getActiveRobotId",
  "getTransportConfigForRobot", "toNamespacedTopic", "MissionStepAbortedError",
];
const TRANSPORT_NEEDS = ["publish", "callService", "sendActionGoal", "cancelActionGoal", "getStatus", "onConnection", "disconnect"];
const ONLY_READS_OR_STOPS = /\/(get_parameters|_action\/cancel_goal)$/;

let factoryWrapped = false;
let linked = false;

/** One for each variant of `ToHook`. @type {Record<string, (body: any) => unknown>} */
const HANDLERS = {
  ping: () => {
    acceptWork();
    send("pong");
  },
  restrictions: setRestrictions,
  limits: setLimits,
  call_verdict: setCallVerdict,
  leave_alone: leaveAlone,
  begin: ({ mission_id, refusal }) => runs.get(mission_id)?.begin(refusal),
  token: ({ mission_id, token, abort_any }) => runs.get(mission_id)?.mission.setToken(token, abort_any),
  admission: ({ mission_id, ...answer }) => runs.get(mission_id)?.mission.setAdmission(answer),
  stop: async ({ request, stop }) => send("stopped", { request, results: await sendSequence(stop) }),
  call_tool: async ({ request, tool, args }) => {
    const error = await callTool(tool, args).catch((thrown) => String(thrown?.message ?? thrown));
    send("tool_result", { request, error });
  },
  close,
};

/** @param {string[]} problems Why this process cannot be supervised. */
export function checkIn(problems) {
  if (!linked) {
    linked = true;
    open({
      message: (message) => HANDLERS[message.type]?.(message.body),
      silence: () => stopWithoutReins("reins has not answered for 3 seconds"),
      loss: exitWithoutReins,
    });
    stopBeforeSignals();
  }
  send("hello", problems);
}

/** @param {string} fault */
function unexpected(fault) {
  return `this AgenticROS is not as reins expects: ${fault}`;
}

/** @param {any} core The real `@agenticros/core`. */
export function superviseCore(core) {
  useCore(core, reportLinks);
  const faults = CORE_NEEDS.filter((name) => typeof core[name] !== "function").map((name) => `its core has no ${name}`);
  if (!factoryWrapped) faults.push("its transports do not come from transport/factory.js");
  // OpenClaw loads several copies of the core, each with a factory of its own.
  factoryWrapped = false;
  checkIn(faults.map(unexpected));

  return {
    runMission,
    listRobots: (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) => {
      loadConfig(config);
      return core.listRobots(config, ...rest);
    },
    listAllCapabilities: (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) => {
      loadConfig(config);
      return core.listAllCapabilities(config, ...rest);
    },
    // Every direct call begins here, so this is where it is marked as work that a halt can end.
    resolveRobotFromArgs: (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) => {
      loadConfig(config);
      const robot = core.resolveRobotFromArgs(config, ...rest);
      if (!currentWork.getStore()?.missionId) currentWork.enterWith({ began: tick(), robotId: robot.id });
      return robot;
    },
    // Without MCP, AgenticROS reveals its robots only when it loads its configuration.
    applyCachedSkillRefs: (/** @type {unknown[]} */ ...all) => {
      const config = core.applyCachedSkillRefs(...all);
      if (!isConfigured()) loadConfig(config);
      return config;
    },
  };
}

/**
 * @param {any} transport
 * @param {any} config
 */
function gate(transport, config) {
  const missing = TRANSPORT_NEEDS.filter((name) => typeof transport[name] !== "function");
  if (missing.length > 0) {
    const problem = `its ${config.mode} transport has no ${missing.join(", ")}`;
    checkIn([unexpected(problem)]);
    throw new Error(`reins cannot supervise this AgenticROS: ${problem}`);
  }
  const connection = addConnection(transport, config);
  const wire = tapWire(transport);
  if (!wire && ["rosbridge", "webrtc"].includes(config.mode)) {
    notify("alert", `the ${config.mode} transport is not as expected, so a cancel ends every goal of its action`);
  }
  const callService = (/** @type {any} */ request) => {
    admit(request.service, robotsOf(request.service, connection.channel));
    return connection.callService(request);
  };
  return Object.assign(transport, {
    publish: (/** @type {any} */ message) => (followCommand(message) ? commandFollowing : publish)(connection, message),
    sendActionGoal: async (/** @type {any} */ goal) => {
      if (!isUnseenCall()) return sendGoal(connection, wire, goal);
      const { action, actionType, args } = goal;
      admit(action, robotsOf(action, connection.channel));
      const dispatch = (/** @type {any} */ { goal: args, ...names }) => sendGoal(connection, wire, { ...goal, ...names, args });
      return admitted("ros2_action_goal", { action, actionType, goal: args }, dispatch);
    },
    cancelActionGoal: (/** @type {string} */ action) => cancelGoals(connection, action),
    callService: async (/** @type {any} */ request) => {
      if (ONLY_READS_OR_STOPS.test(request.service)) return connection.callService(request);
      if (!isUnseenCall() || request.service.startsWith("/rosapi/")) return callService(request);
      admit(request.service, robotsOf(request.service, connection.channel));
      return admitted("ros2_service_call", request, callService);
    },
    // Stop the robots first, because nothing can be stopped through a closed transport.
    disconnect: async () => {
      if (isUp(connection) && !agenticrosHasOtherConnection(connection)) {
        endOperatorsRuns();
        await sendSequence({ scope: "shutdown", robots: [], channel: connection.channel });
        await awaitResults(connection.channel);
      }
      return connection.disconnect();
    },
  });
}

/** @param {any} factory The real `transport/factory.js`. */
export function superviseFactory(factory) {
  factoryWrapped = typeof factory.createTransport === "function";
  const createTransport = async (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) =>
    gate(await factory.createTransport(config, ...rest), config);
  useFactory(createTransport);
  return { createTransport };
}
