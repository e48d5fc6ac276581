// The HTTP API client. Requests are authenticated by the session cookie.

const GET_TIMEOUT_MS = 20_000;

/** Dispatches "expired" when a request fails with status 401. */
export const sessionEvents = new EventTarget();

class ApiError extends Error {
  /** `status` is the HTTP status code, or 0 if there was no response. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function sendRequest(method, path, body) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  let response, responseBody;
  try {
    const signal = method === "GET" ? AbortSignal.timeout(GET_TIMEOUT_MS) : null;
    response = await fetch(`api/${path}`, { method, headers, signal, body: body && JSON.stringify(body) });
    const hasJson = response.status !== 204 && response.headers.get("Content-Type")?.includes("json");
    responseBody = hasJson ? await response.json() : null;
  } catch {
    throw new ApiError(0, "the console does not respond");
  }
  if (response.status === 401) sessionEvents.dispatchEvent(new Event("expired"));
  if (!response.ok) throw new ApiError(response.status, responseBody?.error ?? `the console returned status ${response.status}`);
  return responseBody;
}

/** Append the `query` parameters to `path`, omitting those with falsy values. */
export function buildUrl(path, query = {}) {
  const queryString = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return queryString ? `${path}?${queryString}` : path;
}

export const getJson = (path, query) => sendRequest("GET", buildUrl(path, query));
export const postJson = (path, body) => sendRequest("POST", path, body);
export const deleteResource = (path) => sendRequest("DELETE", path);
