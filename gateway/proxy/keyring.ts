import type { Policy } from "../../policies/policy.ts";
import { digest } from "./credentials.ts";

/** `tenant` is undefined for a service key, which may name any. */
export interface KeyHolder {
  readonly tenant: string | undefined;
}

/**
 * The keys that callers may present. A key is looked up by its SHA-256 digest, so the time that a wrong guess
 * takes says nothing about how much of a key it had right.
 */
export class Keyring {
  readonly #holders: ReadonlyMap<string, KeyHolder>;

  /** Undefined if the policy has no keys. */
  static of({ tenants, serviceKeys }: Policy): Keyring | undefined {
    const holders = new Map<string, KeyHolder>(serviceKeys.map((key) => [digest(key), { tenant: undefined }]));
    for (const [tenant, { keys }] of tenants) for (const key of keys) holders.set(digest(key), { tenant });
    return holders.size > 0 ? new Keyring(holders) : undefined;
  }

  constructor(holders: ReadonlyMap<string, KeyHolder>) {
    this.#holders = holders;
  }

  /** Takes a bare key, or one after a scheme such as `Bearer`. */
  holderOf(value: string): KeyHolder | undefined {
    const [, scheme, key = value] = /^(\w+) +(\S+)$/.exec(value) ?? [];
    const holder = this.#holders.get(digest(key));
    if (holder !== undefined || scheme === undefined) return holder;
    if (scheme.toLowerCase() !== "basic") return this.#holders.get(digest(value));
    // APIs that use Basic take the key as either the user or the password.
    const [user = "", password = ""] = Buffer.from(key, "base64").toString().split(/:(.*)/s);
    return this.#holders.get(digest(password)) ?? this.#holders.get(digest(user));
  }
}
