import { unwatchFile, watchFile } from "node:fs";

/** Polling sees what events miss: editors that rename over a file, and Kubernetes' swapped links. */
const POLL_MS = 500;
/** A file that is being written may hold a valid policy with its caps still missing, so it must first lie still. */
const QUIET_MS = 2 * POLL_MS + 100;

/** Notices edits from the moment it is made, so make it before the files are read: a large store is slow to open. */
export class FileWatch {
  readonly #files: readonly string[];
  #quiet: NodeJS.Timeout | undefined;
  #missed = false;
  #listener = (): void => {
    this.#missed = true;
  };

  constructor(files: readonly string[]) {
    this.#files = files;
    for (const file of files) watchFile(file, { interval: POLL_MS, persistent: false }, this.#onChange);
  }

  /** The listener is called at once if there has been an edit already. */
  onEdit(listener: () => void): void {
    this.#listener = listener;
    if (this.#missed) listener();
  }

  close(): void {
    clearTimeout(this.#quiet);
    for (const file of this.#files) unwatchFile(file, this.#onChange);
  }

  readonly #onChange = (): void => {
    clearTimeout(this.#quiet);
    this.#quiet = setTimeout(() => this.#listener(), QUIET_MS).unref();
  };
}
