// Wraps AgenticROS, and carries out reins's orders.
import { addLine, hostHasOtherLine, isUp, reportLinks, useFactory } from "./channels.mjs";
import { abandon, close, exitWithoutReins, stopBeforeSignals } from "./endings.mjs";
import { attribute, isConfigured, learn, useCore } from "./fleet.mjs";
import { commandFollowing, followCommand } from "./following.mjs";
import { admit, currentWork, setLocks, tick } from "./gate.mjs";
import { cancelGoals, leaveAlone, sendGoal, tapWire } from "./goals.mjs";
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

/** @type {Record<string, (order: any) => unknown>} */
const ORDERS = {
  ping: () => {
    acceptWork();
    send("pong");
  },
  locks: setLocks,
  leave_alone: leaveAlone,
  begin: ({ mission_id, refusal }) => runs.get(mission_id)?.begin(refusal),
  token: ({ mission_id, token, abort_any }) => runs.get(mission_id)?.mission.setToken(token, abort_any),
  admission: ({ mission_id, admitted }) => runs.get(mission_id)?.mission.setAdmission(admitted),
  stop: async ({ request, stop }) => send("stopped", { request, results: await sendSequence(stop) }),
  errand: async ({ request, tool, args }) => {
    const error = await callTool(tool, args).catch((thrown) => String(thrown?.message ?? thrown));
    send("errand_done", { request, error });
  },
  close,
};

/** @param {string[]} problems Why this process cannot be supervised. */
export function checkIn(problems) {
  if (!linked) {
    linked = true;
    open({
      order: (order) => ORDERS[order.type]?.(order),
      silence: () => abandon("reins has not answered for 3 seconds"),
      loss: exitWithoutReins,
    });
    stopBeforeSignals();
  }
  send("hello", { problems });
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
      learn(config);
      return core.listRobots(config, ...rest);
    },
    listAllCapabilities: (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) => {
      learn(config);
      return core.listAllCapabilities(config, ...rest);
    },
    // Every direct call begins here, so this is where it gets an identity that a halt can end.
    resolveRobotFromArgs: (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) => {
      learn(config);
      const robot = core.resolveRobotFromArgs(config, ...rest);
      if (!currentWork.getStore()?.missionId) currentWork.enterWith({ began: tick(), robotId: robot.id });
      return robot;
    },
    // A host with no MCP shows its robots only by loading its configuration.
    applyCachedSkillRefs: (/** @type {unknown[]} */ ...all) => {
      const config = core.applyCachedSkillRefs(...all);
      if (!isConfigured()) learn(config);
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
  const line = addLine(transport, config);
  const wire = tapWire(transport);
  if (!wire && ["rosbridge", "webrtc"].includes(config.mode)) {
    notify("alert", `the ${config.mode} transport is not as expected, so a cancel ends every goal of its action`);
  }
  return Object.assign(transport, {
    publish: (/** @type {any} */ message) => (followCommand(message) ? commandFollowing : publish)(line, message),
    sendActionGoal: (/** @type {any} */ goal) => sendGoal(line, wire, goal),
    cancelActionGoal: (/** @type {string} */ action) => cancelGoals(line, action),
    callService: async (/** @type {any} */ request) => {
      if (!ONLY_READS_OR_STOPS.test(request.service)) admit(request.service, attribute(request.service, line.channel));
      return line.callService(request);
    },
    // Nothing could be stopped through a closed transport, and a host that closes one may be exiting.
    disconnect: async () => {
      if (isUp(line) && !hostHasOtherLine(line)) {
        endOperatorsRuns();
        await sendSequence({ scope: "shutdown", robots: [], channel: line.channel });
        await awaitResults(line.channel);
      }
      return line.disconnect();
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
