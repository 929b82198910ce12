// An MCP client on a command's stdio, which keeps every line as it came.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Feed } from "./feed.mjs";

export class Agent {
  messages = new Feed("the agent");
  errors = new Feed("standard error");
  lastId = 0;

  constructor([program, ...args], env) {
    this.process = spawn(program, args, { env });
    this.exit = once(this.process, "exit");
    this.process.stdin.on("error", () => {});
    createInterface({ input: this.process.stdout }).on("line", (line) => this.messages.push({ ...JSON.parse(line), line }));
    createInterface({ input: this.process.stderr }).on("line", (line) => this.errors.push({ line }));
  }

  write(message) {
    this.process.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  request(method, params) {
    const id = ++this.lastId;
    this.write({ id, method, params });
    const response = this.messages.next({ id });
    // A test may end with a call still open.
    response.catch(() => {});
    return response;
  }

  async initialize() {
    const clientInfo = { name: "test-agent", version: "1" };
    const response = await this.request("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
    this.write({ method: "notifications/initialized" });
    return response;
  }

  call(name, args = {}) {
    const answer = this.request("tools/call", { name, arguments: args }).then(({ result }) => ({
      text: result.content.map((part) => part.text).join("\n"),
      isError: result.isError === true,
    }));
    answer.catch(() => {});
    return answer;
  }

  run(...steps) {
    return this.call("run_mission", { mission: { name: "test", robot_id: "amr", steps } });
  }

  async end() {
    this.process.stdin.end();
    return this.exit;
  }
}
