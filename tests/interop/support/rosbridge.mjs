// Stands in for rosbridge. A goal runs until the test finishes it, or until a cancel that carries
// its id comes on its own connection, which is rosbridge's rule. It has no odometry, and gives
// reins's own link nothing to confirm a stop with: tests/ros2 has the real thing.
import { once } from "node:events";
import { Feed } from "./feed.mjs";
import { WebSocketServer } from "./installed.mjs";

const [SUCCEEDED, CANCELED, ABORTED] = [4, 5, 6];

export class Rosbridge {
  /** The operations that AgenticROS has sent. */
  operations = new Feed("rosbridge");
  linkOperations = new Feed("reins's own link");
  #server;

  async listen(port = 0) {
    this.#server = new WebSocketServer({ host: "127.0.0.1", port });
    this.#server.on("connection", (socket, { headers }) => {
      if (headers["user-agent"]?.startsWith("reins/")) socket.on("message", (text) => this.linkOperations.push(JSON.parse(text)));
      else this.#serve(socket);
    });
    await once(this.#server, "listening");
    this.port = this.#server.address().port;
    return this;
  }

  #serve(socket) {
    const goals = new Map();
    socket.on("message", (text) => {
      const operation = JSON.parse(text);
      const { op, id, action } = operation;
      const reply = (fields) => socket.send(JSON.stringify({ id, ...fields }));
      const result = (fields) => goals.delete(id) && reply({ op: "action_result", action, values: {}, ...fields });
      if (op === "send_action_goal") {
        operation.succeed = (values = {}) => result({ result: true, status: SUCCEEDED, values });
        operation.fail = () => result({ result: false, status: ABORTED });
        goals.set(id, operation);
      }
      this.operations.push(operation);
      if (op === "call_service") reply({ op: "service_response", result: true, values: {} });
      if (op === "cancel_action_goal" && goals.has(id)) {
        result({ result: true, status: CANCELED });
        this.operations.push({ op: "goal_aborted", action });
      }
    });
  }

  goal(action = /./) {
    return this.operations.next({ op: "send_action_goal", action });
  }

  aborted(action = /./) {
    return this.operations.next({ op: "goal_aborted", action });
  }

  get goals() {
    return this.operations.all({ op: "send_action_goal" });
  }

  /** The forward speeds that `topic` has carried. */
  speeds(topic) {
    return this.operations.all({ op: "publish", topic }).map(({ msg }) => (msg.twist ?? msg).linear.x);
  }

  /** Waits until `topic` has carried a speed and then five zeroes. */
  zeroed(topic) {
    return this.operations.until(() => /[1-9],0,0,0,0,0(,0)*$/.test(this.speeds(topic).join()), `zeroes on ${topic}`);
  }

  /** Waits until no server is connected any more. */
  unused() {
    return Promise.all([...this.#server.clients].map((socket) => once(socket, "close")));
  }

  async close() {
    for (const socket of this.#server.clients) socket.terminate();
    await new Promise((closed) => this.#server.close(closed));
  }
}
