const TOKEN_KEY = "spendgate-admin-token";
const TIMEOUT_MS = 10_000;

export class SignInNeeded extends Error {}

/** @param {string} token */
export function keepToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token.trim());
}

/**
 * Addresses are relative, so the page also works under a reverse proxy's prefix.
 * @param {string} path
 * @param {object} [body] Makes it a POST.
 * @returns {Promise<unknown>}
 */
export async function ask(path, body) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  // No header can carry such a token, and `fetch` would fail on it for as long as the tab stays open.
  if (token && /[^ -\xff]/.test(token)) throw new SignInNeeded("That is not this gateway's token.");
  const reply = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("the gateway does not answer");
  });
  if (reply.status === 401) throw new SignInNeeded(token ? "That is not this gateway's token." : "");
  if (!reply.headers.has("spendgate-admin"))
    throw new Error(`something in front of the gateway answered ${reply.status}`);
  const value = await reply.json();
  if (!reply.ok) throw new Error(value.error);
  return value;
}
