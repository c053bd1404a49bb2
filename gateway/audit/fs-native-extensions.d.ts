/** The release that runs on Node 20 ships no types. */
declare module "fs-native-extensions" {
  /** Takes an exclusive lock that lasts until the descriptor is closed. False if another descriptor holds it. */
  export function tryLock(fd: number): boolean;
}
