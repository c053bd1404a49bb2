import { type Logger, pino } from "pino";

export type Log = Pick<Logger, "debug" | "info" | "warn" | "error">;

export const silentLog: Log = pino({ enabled: false });

/** Logs to stderr, since stdout may be the audit log: JSON lines, or prose in a terminal. */
export async function openLog(level: string): Promise<Log> {
  const options = { level, base: null, formatters: { level: (label: string) => ({ level: label }) } };
  if (!process.stderr.isTTY)
    return pino<never>({ ...options, timestamp: pino.stdTimeFunctions.isoTime }, pino.destination(2));
  const { build } = await import("pino-pretty");
  return pino<never>(options, build({ destination: 2, sync: true, singleLine: true, translateTime: "SYS:HH:MM:ss" }));
}
