import { openMemoryStore } from "./memory.ts";
import type { Store, StoreOptions } from "./store.ts";

/** `location` is `memory`, a Redis or Valkey URL, or a directory. Each kind's code is loaded only when it is used. */
export async function openStore(location: string, options: StoreOptions): Promise<Store> {
  if (location === "memory") return openMemoryStore(options);
  const scheme = /^([a-z][a-z0-9+.-]+):\/\//i.exec(location)?.[1]?.toLowerCase();
  if (scheme?.startsWith("redis") || scheme?.startsWith("valkey")) {
    return (await import("./redis/store.ts")).openRedisStore(location, options);
  }
  // Taken for a directory, a mistyped address would have each gateway count alone. It may hold a password: no echo.
  if (scheme !== undefined || /:\/\/|^(redis|valkey)[a-z+]*:|^[^/\\]+:\d+(\/\d*)?$|^\s*$/i.test(location)) {
    throw new Error(
      `${scheme ? `there is no ${scheme}:// store` : "the store is neither a whole URL nor a plain directory name"}. ` +
        'Name a directory (such as ./counts), "memory", or a redis://, rediss://, redis+sentinel:// or redis+cluster:// URL.',
    );
  }
  return (await import("./embedded/store.ts")).openEmbeddedStore(location, options);
}
