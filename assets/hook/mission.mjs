// Runs one mission on AgenticROS's own mission runner, and asks reins for admission before each attempt.
import { core, defaultId } from "./fleet.mjs";
import { currentWork, tick } from "./gate.mjs";
import { send } from "./link.mjs";

/** @typedef {{ cancelled: boolean, paused?: boolean, reason?: string }} Token */
/** @typedef {{ admitted: boolean, inputs?: object }} Admission */
/** @typedef {(tool: string, args: any, context?: { signal?: AbortSignal }) => Promise<any>} Dispatcher */
/** @typedef {{ capabilities: any[], bindings: Record<string, any>, dispatcher: Dispatcher }} MissionTools */

/** The longest that `setTimeout` can wait. */
const LONGEST_WAIT_MS = 2 ** 31 - 1;

/** An admission that takes longer to arrive is requested again, as this process may have been frozen. */
const ADMISSION_LIFETIME_MS = 2000;

/** @param {number} index */
function freshStep(index) {
  const error = /** @type {string | undefined} */ (undefined);
  const editedArgs = /** @type {object | undefined} */ (undefined);
  return { index, attempts: 0, inputs: {}, editedArgs, backoffMs: 0, dueAt: 0, error };
}

export class Mission {
  /** The token that AgenticROS reads. Writes to the agent's own token are only requests. @type {Token} */
  #token = { cancelled: false, paused: false };
  #step = freshStep(0);
  /** @type {{ work: import("./gate.mjs").Work, controller: AbortController } | undefined} */
  #inFlight;
  /** @type {(() => void) | undefined} */
  #wake;
  /** @type {((admission: Admission) => void) | undefined} */
  #answer;
  /** What the agent must know of operators' edits. @type {string[]} */
  #notes = [];
  #plan;
  #tools;
  #options;
  #byOperator;

  /**
   * @param {any} plan
   * @param {MissionTools} tools
   * @param {any} options These include the `mission_id` by which reins knows the mission.
   * @param {boolean} byOperator
   */
  constructor(plan, tools, options, byOperator) {
    this.#plan = plan;
    this.#tools = tools;
    this.#options = options;
    this.#byOperator = byOperator;
  }

  /**
   * @param {Token} token
   * @param {boolean} [abortAny]
   */
  setToken(token, abortAny) {
    if (!this.#token.cancelled) Object.assign(this.#token, { reason: undefined }, token);
    if (this.#token.cancelled) {
      this.#answer?.({ admitted: false });
      const { work, controller } = this.#inFlight ?? {};
      if (work && (abortAny || !work.mustFinish)) currentWork.run(work, () => controller?.abort());
    }
    this.#wake?.();
  }

  /** @param {Admission} admission */
  setAdmission(admission) {
    this.#answer?.(admission);
  }

  async run() {
    const { mission_id, cancellation, transcript } = this.#options;
    if (cancellation) this.#watch(cancellation);
    // AgenticROS's backoff cannot be interrupted, so it is set to zero and the dispatcher waits instead.
    const steps = this.#plan.steps.map((/** @type {any} */ step) =>
      step?.retry ? { ...step, retry: { ...step.retry, backoff_ms: 0 } } : step,
    );
    const bindings = Object.entries(this.#tools.bindings).map(([id, binding]) => {
      const buildArgs = (/** @type {object} */ inputs) => binding.buildArgs((this.#step.inputs = inputs));
      return [id, { ...binding, buildArgs }];
    });
    const options = {
      ...this.#options,
      cancellation: this.#token,
      transcript: (/** @type {any} */ entry) => {
        this.#record(entry);
        return transcript?.(entry);
      },
    };
    try {
      const dispatch = this.#dispatch.bind(this);
      const result = await core.runMission({ ...this.#plan, steps }, this.#tools.capabilities, Object.fromEntries(bindings), dispatch, options);
      // An agent reads the summary first, and AgenticROS's own does not say why a mission was cancelled.
      const reason = result.status === "cancelled" && this.#token.reason ? [`Reason: ${this.#token.reason}`] : [];
      result.summary = [result.summary, ...this.#notes, ...reason].join(" ");
      send("finished", { mission_id, result: { ...result, steps: undefined } });
      return result;
    } catch (error) {
      send("lost", { mission_id, reason: `AgenticROS's runner threw: ${error}` });
      throw error;
    }
  }

  /**
   * The agent's `mission_cancel` and `mission_pause` act at once, but its resume must be granted by reins.
   * @param {Token} agentToken
   */
  #watch(agentToken) {
    /** @type {Partial<Token> | undefined} */
    let wanted;
    const request = () => {
      const token = { ...this.#token, ...wanted };
      wanted = undefined;
      if (token.cancelled || token.paused) this.setToken(token);
      send("agent_token", { mission_id: this.#options.mission_id, token });
    };
    for (const field of /** @type {const} */ (["cancelled", "paused", "reason"])) {
      const first = agentToken[field];
      Object.defineProperty(agentToken, field, {
        get: () => this.#token[field],
        set: (value) => {
          // AgenticROS sets the fields one after another.
          if (!wanted) queueMicrotask(request);
          wanted = { ...wanted, [field]: value };
        },
      });
      if (first) Object.assign(agentToken, { [field]: first });
    }
  }

  /** @param {any} entry */
  #record(entry) {
    const { result } = entry;
    if (result.status !== "paused") {
      // AgenticROS's own count includes an attempt that was cancelled before it was sent.
      if (result.attempts !== undefined) result.attempts = this.#step.attempts;
      if (this.#step.editedArgs) {
        result.inputs = this.#step.inputs;
        this.#notes.push(`An operator changed the inputs of step ${entry.step_index + 1} to ${JSON.stringify(result.inputs)}.`);
      }
      if (result.status === "cancelled") result.error ??= this.#step.error;
      this.#step = freshStep(entry.step_index + 1);
    }
    send("transcript", entry);
  }

  /** @type {Dispatcher} */
  async #dispatch(tool, plannedArgs, context) {
    await this.#awaitAdmission(tool, plannedArgs);
    const step = this.#step;
    const args = step.editedArgs ?? plannedArgs;
    step.attempts += 1;
    step.error = undefined;
    const capabilityId = this.#plan.steps[step.index].capability;
    const controller = new AbortController();
    const { signal } = controller;
    const work = {
      began: tick(),
      missionId: this.#options.mission_id,
      robotId: args.robot_id ?? defaultId,
      byOperator: this.#byOperator,
      mustFinish: this.#tools.capabilities.findLast(({ id }) => id === capabilityId)?.interruptible !== true,
      signal,
    };
    this.#inFlight = { work, controller };
    // Many tools ignore the abort signal, so gate.mjs refuses whatever they send after it.
    const aborted = new Promise((_, reject) => signal.addEventListener("abort", () => reject(this.#abortError())));
    try {
      const reply = await Promise.race([aborted, currentWork.run(work, () => this.#tools.dispatcher(tool, args, { ...context, signal }))]);
      if (reply.isError) this.#failed(reply.text);
      // OpenClaw lists the capability `follow_person`, but has no tool for it.
      if (reply.isError && reply.text.includes(`"${tool}" is not registered`)) send("no_such_tool", tool);
      return reply;
    } catch (error) {
      const message = error instanceof Error ? error.message : String(error);
      // AgenticROS does not retry an error whose message has one of these words.
      if (!signal.aborted && !/aborted|cancelled/i.test(message)) this.#failed(message);
      throw error;
    } finally {
      work.mustFinish = false;
      this.#inFlight = undefined;
    }
  }

  #abortError() {
    return new core.MissionStepAbortedError(this.#token.reason ?? "cancelled");
  }

  /** @param {string} error */
  #failed(error) {
    const step = this.#step;
    const { max_attempts = 1, backoff_ms = 0, backoff_multiplier = 1 } = this.#plan.steps[step.index].retry ?? {};
    step.error = error;
    if (this.#token.cancelled || !(step.attempts < Math.floor(max_attempts))) return;
    const backoffMs = step.attempts === 1 ? Number(backoff_ms) : Math.round(step.backoffMs * (backoff_multiplier ?? 1));
    step.backoffMs = Math.min(Math.max(0, backoffMs || 0), LONGEST_WAIT_MS);
    step.dueAt = performance.now() + step.backoffMs;
    const { mission_id } = this.#options;
    send("attempt_failed", { mission_id, step_index: step.index, attempt: step.attempts, error, retry_in_ms: step.backoffMs });
  }

  /**
   * Waits for the backoff and any pause to end, and then for admission. With no answer, nothing is dispatched.
   * @param {string} tool
   * @param {any} args
   */
  async #awaitAdmission(tool, args) {
    const { index, attempts, dueAt } = this.#step;
    const step = { mission_id: this.#options.mission_id, step_index: index, attempt: attempts + 1 };
    for (let admitted = false; !this.#token.cancelled; ) {
      if (admitted) return;
      if (this.#token.paused) {
        this.#reportHold();
        await this.#tokenChange(LONGEST_WAIT_MS);
      } else if (performance.now() < dueAt) {
        await this.#tokenChange(dueAt - performance.now());
      } else {
        send("attempt", { step: { ...step, inputs: this.#step.inputs }, tool, args: this.#step.editedArgs ?? args });
        const askedAt = performance.now();
        /** @type {Admission} */
        const admission = await new Promise((answer) => (this.#answer = answer));
        admitted = admission.admitted && performance.now() - askedAt < ADMISSION_LIFETIME_MS;
        if (admission.inputs) {
          // AgenticROS adds the robot to what a binding builds, and an edit cannot change the robot.
          const built = this.#tools.bindings[this.#plan.steps[index].capability].buildArgs(admission.inputs);
          Object.assign(this.#step, { inputs: admission.inputs, editedArgs: { ...built, robot_id: args.robot_id } });
        }
      }
    }
    throw this.#abortError();
  }

  /** @param {number} longestMs */
  async #tokenChange(longestMs) {
    /** @type {NodeJS.Timeout | undefined} */
    let timer;
    await new Promise((wake) => (timer = setTimeout((this.#wake = () => wake(undefined)), longestMs)));
    clearTimeout(timer);
  }

  #reportHold() {
    const { name, robot_id, steps } = this.#plan;
    const { mission_id, adapter } = this.#options;
    const { id, capability } = steps[this.#step.index];
    const message = `Paused: ${this.#token.reason ?? "paused"}`;
    const result = { id, capability, status: "paused", inputs: {}, message, duration_ms: 0 };
    const place = { step_index: this.#step.index, step_total: steps.length, started_at: Date.now() };
    send("transcript", { mission_id, mission_name: name, adapter, robot_id, ...place, result });
  }
}
