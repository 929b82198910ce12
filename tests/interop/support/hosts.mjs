// The AgenticROS processes that have no MCP, each under `reins attach --no-mcp`.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { Feed } from "./feed.mjs";
import { AGENTICROS_FOLDER, REINS_BINARY } from "./installed.mjs";
import { World } from "./world.mjs";

const GATEWAY = fileURLToPath(new URL("gateway.mjs", import.meta.url));
const GEMINI = join(AGENTICROS_FOLDER, "node_modules/@agenticros/gemini/dist/index.js");

const programs = [process.execPath, ...(process.env.REINS_TEST_NODES ?? "").split(delimiter).filter(Boolean)];
const majorOf = (program) => parseInt(execFileSync(program, ["--print", "process.versions.node"], { encoding: "utf8" }));
/** Each Node.js to test under, by its major version. */
export const NODES = new Map(programs.map((program) => [majorOf(program), program]));

function attach(world, command, env, flags = []) {
  return world.spawn([REINS_BINARY, "attach", "--no-mcp", ...flags, "--", ...command], env);
}

async function supervised(world) {
  const operator = await world.operator();
  await operator.events.next({ type: "runner_updated", state: "ready" });
  await operator.robot("amr", ({ link }) => link === "up");
  return operator;
}

export async function startGateway(test, node, loader, flags) {
  const world = await World.create(test);
  const config = JSON.parse(readFileSync(world.env.AGENTICROS_CONFIG_PATH, "utf8"));
  mkdirSync(join(world.home, ".openclaw"));
  writeFileSync(join(world.home, ".openclaw/openclaw.json"), JSON.stringify({ plugins: { entries: { agenticros: { config } } } }));
  const agent = attach(world, [node, GATEWAY, loader], { AGENTICROS_FOLDER }, flags);
  await agent.errors.next({ line: /ROS2 transport connected/ });
  return { world, ros: world.ros, agent };
}

export async function openClaw(test, node, loader, flags) {
  const scene = await startGateway(test, node, loader, flags);
  return { ...scene, operator: await supervised(scene.world) };
}

/** Stands in for the Gemini API. The test is the model, and has `call` and `run` as `Agent` does. */
class Model {
  requests = new Feed("the model");

  async listen(test) {
    const server = createServer(async (request, response) => {
      const { contents } = await json(request).catch(() => ({}));
      const say = (part) => response.setHeader("content-type", "application/json").end(JSON.stringify({ candidates: [{ content: { role: "model", parts: [part] } }] }));
      if (contents) this.requests.push({ heard: contents.at(-1).parts[0], say });
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    test.after(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${server.address().port}`;
  }

  call(name, args = {}) {
    const turn = this.requests.items.length;
    this.say({ functionCall: { name, args } });
    const answer = this.requests.until((items) => items[turn]).then(({ heard }) => ({ text: heard.functionResponse.response.output }));
    answer.catch(() => {});
    return answer;
  }

  run(...steps) {
    return this.call("run_mission", { mission: { name: "test", robot_id: "amr", steps } });
  }

  say(part) {
    this.requests.items.at(-1).say(part);
  }
}

/** The real Gemini CLI, which has read its message from standard input and asked the model. */
export async function gemini(test, node, flags) {
  const world = await World.create(test);
  const agent = new Model();
  // AgenticROS never clears its timer for connecting, which holds up the CLI's exit for 15 seconds.
  const prompt = world.preload(`const real = setTimeout;
    globalThis.setTimeout = (run, ms, ...rest) => (ms === 15000 ? real(run, ms, ...rest).unref() : real(run, ms, ...rest));`);
  const env = { ...prompt, GEMINI_API_KEY: "none", GOOGLE_GEMINI_BASE_URL: await agent.listen(test) };
  const cli = attach(world, ["sh", "-c", 'echo "pid $$" >&2; exec "$@"', "sh", node, GEMINI], env, flags);
  cli.process.stdin.end("fetch the glass");
  await agent.requests.next({ heard: { text: "fetch the glass" } });
  const pid = Number((await cli.errors.next({ line: /^pid/ })).line.split(" ")[1]);
  return { world, ros: world.ros, agent, cli, pid, operator: await supervised(world) };
}
