import type { Window } from "../policy.ts";
import * as v from "./values.ts";

const PERIODS = ["day", "week", "month"] as const;
type Period = (typeof PERIODS)[number];

/** A calendar period, or the milliseconds of a sliding window. */
export const windowLength = v.value<Period | number>(
  `${v.DURATION}, or day, week or month`,
  { type: ["string", "number"], examples: ["1m", "1h", ...PERIODS] },
  (text) => {
    const ms = v.parseDurationMs(text);
    return ms > 0 && ms <= v.MAX_DURATION_MS ? ms : PERIODS.find((period) => period === text);
  },
  { options: PERIODS },
);

/** Gives the zone's canonical name, so that two spellings of it share their counts. */
export const timezone = v.value("an IANA time zone, such as Asia/Tokyo", { type: "string" }, (timeZone) => {
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
});

/** Weeks start on Monday. */
export async function compileWindow(length: Period | number, timezone = "UTC"): Promise<Window> {
  if (typeof length === "number") return { type: "sliding", ms: length };
  const { Temporal } = await import("temporal-polyfill");
  let [startMs, endMs] = [0, 0];
  return {
    type: "calendar",
    period: length,
    timezone,
    endMs(nowMs) {
      if (nowMs >= startMs && nowMs < endMs) return endMs;
      const today = Temporal.Instant.fromEpochMilliseconds(Math.floor(nowMs))
        .toZonedDateTimeISO(timezone)
        .toPlainDate();
      const daysIn = { day: 0, week: today.dayOfWeek - 1, month: today.day - 1 }[length];
      const first = today.subtract({ days: daysIn });
      startMs = first.toZonedDateTime(timezone).epochMilliseconds;
      endMs = first.add({ [`${length}s`]: 1 }).toZonedDateTime(timezone).epochMilliseconds;
      return endMs;
    },
  };
}
