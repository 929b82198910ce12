// One test's real robot, bridge and agents. It runs only inside run.sh.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { REINS_BINARY, SERVER } from "../../interop/support/installed.mjs";
import { World, navigate } from "../../interop/support/world.mjs";
import { Front } from "./front.mjs";
import { OBEY, OtherNode, Robot } from "./nodes.mjs";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "DDS must not reach a network: start this through tests/ros2/run.sh");

/** `rosbridge` is rosbridge-server-rs, `serial` is the same behind a `Front` with `isSerial`, and `local` is DDS. */
export const TRANSPORTS = ["rosbridge", "serial", "local"];
export const amr = { robot_id: "amr" };
export const go = (y = OBEY, x = 60) => navigate("go", { x, y });

export const ROS_MCP = join(process.env.ROS2_FOLDER, "ros-mcp/bin/ros-mcp");
export const ROS_MCP_ENV = { FASTMCP_CHECK_FOR_UPDATES: "off", LD_LIBRARY_PATH: "" };
/** The arguments with which ros-mcp streams each of these speeds for `seconds`. */
export const stream = (speeds, seconds, rate_hz = 20) => ({
  topic: "/amr/cmd_vel",
  msg_type: "geometry_msgs/msg/Twist",
  messages: speeds.map((x) => ({ linear: { x } })),
  durations: speeds.map(() => seconds),
  rate_hz,
});

const RETRY_MS = 25;
const KEY_GAP_MS = 400;
const TRIES = 1200;
/** Each world has a domain and a port of its own, since DDS remembers a killed node for 20 seconds. */
let lastDomain = 0;

/** Polls until `attempt` returns something truthy, for conditions that raise no event. */
export async function eventually(attempt, what = attempt) {
  for (let tries = 0; tries < TRIES; tries++) {
    const found = await attempt();
    if (found) return found;
    await sleep(RETRY_MS);
  }
  throw new Error(`it never happened: ${what}`);
}

export function listening(port) {
  return eventually(() => {
    const socket = connect(port, "127.0.0.1");
    return once(socket, "connect").then(() => socket.destroy(), () => false);
  }, `something listens on ${port}`);
}

export class RosWorld extends World {
  #processes = [];

  static async create(test, transport, ...robotFlags) {
    const world = new RosWorld(test);
    world.transport = transport;
    world.domain = ++lastDomain;
    world.env = { ...process.env, ...world.env, ROS_DOMAIN_ID: String(world.domain), LANG: "C.UTF-8" };
    test.after(() => world.#end());
    const robot = world.addRobot(...robotFlags);
    if (transport !== "local") {
      await world.startBridge();
      world.front = await new Front().listen(world.bridgeUrl, transport === "serial");
    }
    world.url = world.front?.url ?? "dds";
    world.configure({
      transport: { mode: transport === "local" ? "local" : "rosbridge" },
      rosbridge: { url: world.front?.url },
      local: { domainId: world.domain },
      robots: [{ id: "amr", namespace: "amr", default: true }],
    });
    world.robot = await robot;
    return world;
  }

  /** Creates a world with AgenticROS under `reins attach`, and waits until the robot reads still. */
  static async attached(test, transport, ...robotFlags) {
    const world = await RosWorld.create(test, transport, ...robotFlags);
    const attached = await world.attach();
    await attached.operator.robot("amr", ({ movement }) => movement === "still");
    return { world, robot: world.robot, ...attached };
  }

  start([program, ...args], env) {
    const child = spawn(program, args, { env: { ...this.env, ...env }, stdio: ["pipe", "pipe", "ignore"] });
    this.#processes.push(child);
    return child;
  }

  async addRobot(...flags) {
    const robot = new Robot(this, flags);
    await robot.saw("ready");
    return robot;
  }

  get other() {
    return (this.otherNode ??= new OtherNode(this));
  }

  async startBridge() {
    const port = 9000 + this.domain;
    this.bridgeUrl = `ws://127.0.0.1:${port}`;
    this.bridge = this.start(["rosbridge-server-rs", "--bind", `127.0.0.1:${port}`, "--no-rosapi"], { LD_PRELOAD: process.env.LIBPYTHON });
    this.bridge.stdout.resume();
    await listening(port);
  }

  async killBridge() {
    this.bridge.kill("SIGKILL");
    await once(this.bridge, "exit");
  }

  /** `server` in the result is the process id of AgenticROS. */
  async attach(options = {}) {
    const pidFile = join(this.home, "server.pid");
    const preload = this.transport === "local" ? process.env.LIBPYTHON : "";
    const command = ["sh", "-c", 'echo $$ >"$0"; LD_PRELOAD=$1 exec "$2" "$3"', pidFile, preload, process.execPath, SERVER];
    const attached = await super.attach({ command, ...options });
    return { ...attached, server: Number(readFileSync(pidFile, "utf8")) };
  }

  /** Attaches the real ros-mcp, and waits until the robot reads still. */
  async attachRosMcp(flags = [], command = [ROS_MCP]) {
    const attached = await super.attach({ flags: ["--ros", this.url, "--robots", "amr", ...flags], command, env: ROS_MCP_ENV, name: "ros-mcp" });
    await attached.operator.robot("amr", ({ movement }) => movement === "still");
    return attached;
  }

  /** Starts `reins serve` with these flags, and connects an operator to it. */
  async serve(...flags) {
    const runner = this.spawn([REINS_BINARY, "serve", ...flags]);
    const { line } = await runner.errors.next({ line: /is serving/ });
    return { runner, operator: await this.operator(line.split(" ")[1]) };
  }

  /** Starts a runner with no agent, and waits until the robot reads still. */
  async watch(...flags) {
    const served = await this.serve("--ros", this.url, "--robots", "amr", ...flags);
    await served.operator.robot("amr", ({ movement }) => movement === "still");
    return served;
  }

  /** Publishes a velocity until the robot moves, since the first is lost while DDS matches the publisher. */
  async drive(agent, message = { topic: "/amr/cmd_vel", type: "geometry_msgs/msg/Twist", message: { linear: { x: 0.3 } } }) {
    await eventually(async () => {
      const { isError, text } = await agent.call("ros2_publish", message);
      assert.ok(!isError, text);
      return this.robot.isMoving;
    }, "the robot drives");
  }

  /** Opens the console in tmux at 80 by 24. `press` then waits for the screen to show `pattern`. */
  console(...runners) {
    const tmux = (...args) => execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", join(this.home, "tmux"), ...args], { env: this.env, encoding: "utf8" });
    const screen = () => tmux("capture-pane", "-p");
    const shows = (pattern) => eventually(() => pattern.test(screen())).catch(() => assert.match(screen(), pattern));
    const press = async (keys, pattern) => {
      // The console takes a key that closely follows another for pasted text.
      await sleep(KEY_GAP_MS);
      tmux("send-keys", ...[keys].flat());
      await shows(pattern);
    };
    tmux("new", "-d", "-c", this.home, "-x", "80", "-y", "24", REINS_BINARY, ...runners);
    return { shows, press };
  }

  async json(...args) {
    return JSON.parse((await this.reins(...args, "--json")).stdout);
  }

  /** Runs a stop command with `--wait`, and checks that it succeeds and that the robot really stopped. */
  async stopAndWait(...args) {
    const { status, stdout, stderr } = await this.reins(...args, "--wait");
    assert.equal(status, 0, stdout + stderr);
    assert.ok(!this.robot.isMoving, "reins says that the robot has stopped, and the robot does not");
    return stdout;
  }

  #end() {
    this.front?.close();
    for (const child of this.#processes) child.kill("SIGKILL");
  }
}
