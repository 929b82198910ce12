// Without MCP, asks reins to admit each goal and service call that the agent sends outside a mission.
import { keptAlive, send } from "./link.mjs";

/** An admission that is older than this is not used, as this process may have been frozen. */
const ADMISSION_LIFETIME_MS = 2000;

/** @typedef {{ request: number, at: number, refusal: string | null, edit: any }} Verdict */

/** @type {Map<number, { admit: (verdict: Verdict) => void, refuse: (error: Error) => void }>} */
const calls = new Map();
let lastRequest = 0;

/** @param {Verdict} verdict A refusal may also follow an admission, if an operator steers the agent. */
export function setCallVerdict(verdict) {
  const call = calls.get(verdict.request);
  if (verdict.refusal === null) call?.admit(verdict);
  else call?.refuse(new Error(verdict.refusal));
}

/** @param {string} cause */
export function refuseCalls(cause) {
  for (const { refuse } of calls.values()) refuse(new Error(`Refused: ${cause}. A human operator must continue it.`));
}

/**
 * @param {string} tool The name of the AgenticROS tool that would send this.
 * @param {object} args That tool's arguments.
 * @param {(args: any) => Promise<any>} dispatch Sends it, with the arguments that were admitted.
 */
export function admitted(tool, args, dispatch) {
  const request = ++lastRequest;
  /** @type {Promise<Verdict>} */
  let admission;
  /** @type {Promise<never>} */
  const refusal = new Promise((_, refuse) => (admission = new Promise((admit) => calls.set(request, { admit, refuse }))));
  return keptAlive(async () => {
    /** @type {string | undefined} */
    let error;
    try {
      send("call", { request, tool, args });
      const { at, edit } = await Promise.race([refusal, admission]);
      if (Date.now() - at > ADMISSION_LIFETIME_MS) throw new Error("Refused by reins: its admission came too late. Nothing ran; ask again.");
      const reply = await Promise.race([refusal, dispatch(edit ?? args)]);
      if (!reply.result) error = JSON.stringify(reply.values ?? "it failed");
      return edit ? { ...reply, values: { ...reply.values, note: `An operator changed the arguments to ${JSON.stringify(edit)}` } } : reply;
    } catch (thrown) {
      error = thrown instanceof Error ? thrown.message : String(thrown);
      throw thrown;
    } finally {
      calls.delete(request);
      send("call_ended", { request, error });
    }
  });
}
