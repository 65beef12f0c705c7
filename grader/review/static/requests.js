export class DisconnectedError extends Error {}

// A restarted server has a new token, so it answers 403 until its address has been opened.
export async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (!response || response.status === 403) throw new DisconnectedError("The server is not answering.");
  return response;
}

export async function postJson(url, value) {
  const body = JSON.stringify(value);
  const headers = { "Content-Type": "application/json" };
  // A browser refuses a keepalive request of more than 64 KiB.
  const keepalive = new Blob([body]).size < 60_000;
  const response = await sendRequest(url, { method: "POST", headers, body, keepalive });
  if (response.status === 404) throw new Error("This student was renamed or removed. Open the class page.");
  const reply = await response.json().catch(() => ({ message: "The server failed. Its terminal shows why." }));
  return { ...reply, ok: response.ok, isConflict: response.status === 409 };
}

export function parsePoints(text) {
  const normalized = text.trim().replace(",", ".").replace("−", "-");
  if (!normalized) return null;
  if (!/^[-+]?\d*\.?\d+$/.test(normalized) || !Number.isFinite(Number(normalized))) {
    throw new Error("Write the points as a number.");
  }
  return Number(normalized);
}

export function describeFailure(error) {
  const remedy = error instanceof DisconnectedError ? " Run grader review again with the same --port, open its address in a new tab, and retry here." : "";
  return `${error.message}${remedy}`;
}
