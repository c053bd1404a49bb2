/** Lets one holder at a time have each key, first come first served. */
export class KeyedLock {
  readonly #last = new Map<string, Promise<void>>();

  /** Resolves to the function that gives the key back. */
  async lock(key: string): Promise<() => void> {
    const previous = this.#last.get(key);
    let release: () => void;
    const released = new Promise<void>((resolve) => {
      release = resolve;
    });
    this.#last.set(key, released);
    await previous;
    return () => {
      if (this.#last.get(key) === released) this.#last.delete(key);
      release();
    };
  }
}
