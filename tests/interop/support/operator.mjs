// A client of the protocol that shares no code with reins.
import { once } from "node:events";
import { Feed } from "./feed.mjs";
import { WebSocket } from "./installed.mjs";

export class Operator {
  events = new Feed("the runner");
  #messages = new Feed("the operator's socket");
  #lastId = 0;

  async connect(url, token) {
    this.socket = new WebSocket(url, "reins.v1", { headers: { Authorization: `Bearer ${token}` } });
    this.socket.on("error", () => {});
    this.socket.on("message", (text) => {
      const message = JSON.parse(text);
      if (message.method === "events") for (const event of message.params.events) this.events.push(event);
      else this.#messages.push(message);
    });
    await once(this.socket, "open");
    this.hello = (await this.request("subscribe", {})).result;
    await this.#messages.next({ method: "synced" });
    return this;
  }

  request(method, params) {
    const id = ++this.#lastId;
    this.socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
    return this.#messages.next({ id });
  }

  /** Resolves to the result, or to `{refused, message}`. */
  async stop(method, params) {
    const { result, error } = await this.request(method, { command_id: crypto.randomUUID(), by: "tester", ...params });
    return result ?? { refused: error.data.code, message: error.message };
  }

  /** Sends a start command as an operator who has seen every event. */
  async start(method, params) {
    const { seq, uptime_ms } = (await this.request("ping", {})).result;
    return this.stop(method, { seen: { stream: this.hello.stream, seq }, expires_at_uptime_ms: uptime_ms + 20_000, ...params });
  }

  async mission() {
    return (await this.events.next({ type: "mission_started" })).mission_id;
  }

  async finished(mission_id) {
    return (await this.events.next({ type: "mission_finished", mission_id })).result;
  }

  held(mission_id) {
    return this.events.next({ type: "transcript", entry: { mission_id, result: { status: "paused" } } });
  }

  /** Waits until the newest record of that robot passes `test`. */
  robot(robot_id, test) {
    return this.events.until(() => {
      const record = this.events.all({ type: "robot_updated", robot_id }).at(-1);
      return record && test(record) && record;
    }, `${robot_id} with ${test}`);
  }

  /** Waits until the newest objective record passes `test`. */
  objective(test = () => true) {
    return this.events.until(() => {
      const record = this.events.all({ type: "objective_updated" }).at(-1)?.objective;
      return record && test(record) && record;
    }, `an objective with ${test}`);
  }
}
