import { chmod, mkdir, open, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { checkVersion, Damage, FORMAT_VERSION } from "./format.ts";
import { FrameFile, OWNER_ONLY } from "./frame-file.ts";

// Pinned to 1.5 in package.json: 1.6 is built for Node-API 10, and crashes Node 20 as it loads.
const { tryLock } = createRequire(import.meta.url)("fs-native-extensions") as { tryLock(fd: number): boolean };

const names = {
  lock: "spendgate.lock",
  /** Written once the journal exists, so that a missing journal is never taken for a new store. */
  format: "spendgate.format",
  journal: "counts.journal",
  nextJournal: "counts.journal.next",
  replies: "replies.cache",
} as const;

export interface Directory extends Readonly<Record<keyof typeof names, string>> {
  readonly path: string;
  unlock(): Promise<void>;
}

/** Makes the store if there is none. The lock is the kernel's, so it ends with the process however that ends. */
export async function openDirectory(location: string): Promise<Directory> {
  const path = resolve(location);
  await mkdir(path, { recursive: true, mode: 0o700 });
  const lock = await open(join(path, names.lock), "a", OWNER_ONLY);
  try {
    if (!tryLock(lock.fd)) {
      throw new Error(
        `the store ${path} is in use by another gateway. Stop that one, give this one its own directory with ` +
          "--store, or have both share a redis:// store.",
      );
    }
    const paths = Object.fromEntries(Object.entries(names).map(([role, name]) => [role, join(path, name)]));
    const directory = { ...paths, path, unlock: () => lock.close() } as Directory;
    await prepare(directory);
    return directory;
  } catch (error) {
    await lock.close();
    throw error;
  }
}

async function prepare(directory: Directory): Promise<void> {
  const present = await readdir(directory.path);
  const ours: string[] = Object.values(names);
  // A directory that holds other things is not ours to close, and a mounted volume may have another owner. The files
  // are private either way.
  if (present.every((name) => ours.includes(name))) await chmod(directory.path, 0o700).catch(() => {});
  const format = present.includes(names.format) ? (await readFile(directory.format, "utf8")).trim() : "";
  if (!/^\d*$/.test(format)) throw new Damage(`${directory.format} holds no version number`);
  if (format !== "") checkVersion(directory.format, Number(format));
  if (!present.includes(names.journal)) {
    if (present.includes(names.format) || present.includes(names.replies)) {
      throw new Damage(`${directory.journal} is missing`);
    }
    await createJournal(directory);
  }
  if (format === "") await writeFile(directory.format, `${FORMAT_VERSION}\n`, { mode: OWNER_ONLY, flush: true });
  await rm(directory.nextJournal, { force: true });
}

async function createJournal({ journal, nextJournal }: Directory): Promise<void> {
  const file = await FrameFile.create(nextJournal);
  await file.sealAndClose();
  await rename(nextJournal, journal);
  await syncName(journal);
}

/** Makes a file's new name outlive a power cut. */
export async function syncName(path: string): Promise<void> {
  // Windows cannot sync a directory.
  if (process.platform === "win32") return;
  const directory = await open(dirname(path), "r");
  try {
    await directory.sync();
  } finally {
    await directory.close();
  }
}
