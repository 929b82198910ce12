// One test's home folder, robots, agents and operators, all ended with the test.
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Agent } from "./agent.mjs";
import { AGENTICROS_FOLDER, REINS_BINARY, SERVER } from "./installed.mjs";
import { Operator } from "./operator.mjs";
import { Rosbridge } from "./rosbridge.mjs";

export const navigate = (id = "go", inputs = {}) => ({ id, capability: "navigate_to", inputs: { x: 4, y: 1, ...inputs } });
export const pick = (retry) => ({ id: "pick", capability: "pick_object", inputs: { robot_id: "arm", object: "glass" }, retry });
export const drive = (id, linear_x) => ({ id, capability: "drive_base", inputs: { linear_x } });
export const twist = (topic, x, more) => ({ topic, type: "geometry_msgs/msg/Twist", message: { linear: { x } }, ...more });
export const directGoal = (action, more) => ({ action, actionType: "nav2_msgs/action/NavigateToPose", goal: {}, ...more });

/** The command of a small robot server that is not AgenticROS. */
export const ROVER = [process.execPath, fileURLToPath(new URL("rover.mjs", import.meta.url))];

export class World {
  #agents = [];
  #operators = [];
  #closers = [];

  constructor(test) {
    this.home = mkdtempSync(join(tmpdir(), "reins-test-"));
    const config = join(this.home, "agenticros.json");
    this.env = { PATH: process.env.PATH, AGENTICROS_FOLDER, HOME: this.home, REINS_HOME: this.home, AGENTICROS_CONFIG_PATH: config };
    test.after(() => this.#end());
  }

  /** Creates a world with two robots behind a rosbridge stand-in. */
  static async create(test) {
    const world = new World(test);
    world.ros = await new Rosbridge().listen();
    world.configure({
      transport: { mode: "rosbridge" },
      rosbridge: { url: `ws://127.0.0.1:${world.ros.port}` },
      robots: [
        { id: "amr", namespace: "amr", default: true },
        { id: "arm", namespace: "arm", kind: "arm" },
      ],
    });
    return world;
  }

  /** Writes AgenticROS's configuration. */
  configure(settings) {
    const skillPaths = [fileURLToPath(new URL("../skill", import.meta.url))];
    writeFileSync(this.env.AGENTICROS_CONFIG_PATH, JSON.stringify({ ...settings, skillPaths }));
  }

  /** A world with AgenticROS under `reins attach`, and an operator on it. */
  static async attached(test, options) {
    const world = await World.create(test);
    return { world, ros: world.ros, ...(await world.attach(options)) };
  }

  spawn(command, env) {
    const agent = new Agent(command, { ...this.env, ...env });
    this.#agents.push(agent);
    return agent;
  }

  async attach({ flags = [], command = [process.execPath, SERVER], env, name = "agenticros" } = {}) {
    const agent = this.spawn([REINS_BINARY, "attach", ...flags, "--", ...command], env);
    await agent.initialize();
    const operator = await this.operator(name);
    await operator.events.next({ type: "capabilities_listed" });
    await operator.events.next({ type: "runner_updated", state: "ready" });
    return { agent, operator };
  }

  listing(name = "agenticros") {
    return JSON.parse(readFileSync(join(this.home, "runners", name, "listing.json"), "utf8"));
  }

  async operator(name, role = "control") {
    const listing = this.listing(name);
    return this.operatorAt({ url: listing.url, token: listing[`${role}_token`] });
  }

  operatorAt({ url, token }) {
    const operator = new Operator();
    this.#operators.push(operator);
    return operator.connect(url, token);
  }

  /** Returns a function that runs `reins` against a runner that is known only by its address. */
  reinsAt({ url, token }) {
    this.env.REINS_TOKEN = token;
    return (...args) => this.reins(...args, "--runner", url);
  }

  /** Runs a headless command to its end. */
  reins(...args) {
    return new Promise((done) => {
      execFile(REINS_BINARY, args, { env: this.env, cwd: this.home }, (error, stdout, stderr) => done({ status: error?.code ?? 0, stdout, stderr }));
    });
  }

  /** Returns an environment whose NODE_OPTIONS run this script before the server, as a user's might. */
  preload(source) {
    const path = join(this.home, "preload.cjs");
    writeFileSync(path, source);
    return { NODE_OPTIONS: `--require ${path}` };
  }

  /** For a process that the test starts by other means, which must end before its home is removed. */
  beforeEnd(close) {
    this.#closers.push(close);
  }

  async #end() {
    await Promise.all(this.#closers.map((close) => close()));
    for (const operator of this.#operators) operator.socket.terminate();
    for (const agent of this.#agents) {
      agent.process.kill();
      agent.process.stdin.end();
    }
    await Promise.all(this.#agents.map((agent) => agent.exit));
    await this.ros?.close();
    rmSync(this.home, { recursive: true, force: true });
  }
}
