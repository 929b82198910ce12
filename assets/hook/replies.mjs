// Restores `isError`, which OpenClaw's and Gemini's dispatchers drop. Without it a failed step reads `ok`.

/** Gemini's tools answer a success with JSON, or with one of these. All other prose is a failure. */
const GEMINI_SUCCESS = /^(Captured one frame|Distance at center|No valid depth|Follow-me (\(\S+\) (started|stopped)|\w+ sent))/;

/**
 * @param {string} text
 * @returns {any} The whole text or its last line as JSON, as AgenticROS's runner reads outputs.
 */
function outputsOf(text) {
  for (const candidate of [text, text.slice(text.lastIndexOf("\n") + 1)]) {
    try {
      return JSON.parse(candidate);
    } catch {
      // This candidate is not JSON.
    }
  }
}

/** @type {Record<string, (reply: any) => boolean>} */
const HAS_FAILED = {
  openclaw: ({ outputs }) => outputs?.success === false,
  gemini: ({ text }) => {
    const outputs = outputsOf(text.trim());
    return outputs ? outputs.success === false || Boolean(outputs.error) : !GEMINI_SUCCESS.test(text);
  },
};

/**
 * @param {import("./mission.mjs").Dispatcher} dispatcher
 * @param {string} [adapter]
 * @returns {import("./mission.mjs").Dispatcher}
 */
export function reportingFailures(dispatcher, adapter = "") {
  if (!Object.hasOwn(HAS_FAILED, adapter)) return dispatcher;
  return async (tool, args, context) => {
    const reply = await dispatcher(tool, args, context);
    // A skill's reply already has `isError`.
    return "isError" in reply ? reply : { ...reply, isError: HAS_FAILED[adapter](reply) };
  };
}
