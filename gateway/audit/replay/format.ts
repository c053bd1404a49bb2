import { dollars, json, lines, printable, table, whole } from "../../cli/admin-format.ts";
import { outcomeKinds } from "../../outcome.ts";
import type { Report } from "./tally.ts";

const LISTED_SESSIONS = 20;
const SESSIONS_PER_PIECE = 200;

export function formatReport(report: Report): string {
  const heading =
    report.calls === 0
      ? ["The log has no calls."]
      : [`Replayed ${whole(report.calls)} calls, from ${report.from} to ${report.to}.`, "", ...totals(report)];
  const sections = [heading, changes(report), rules(report), sessions(report), notes(report)];
  return lines(
    sections.filter((section) => section.length > 0).flatMap((section, i) => (i ? ["", ...section] : section)),
  );
}

/** The report as JSON with a line for each stopped session. It comes in pieces, since those may take many megabytes. */
export function* jsonReport({ stopped_sessions: stopped, ...rest }: Report): Generator<string> {
  yield json(rest).replace(/\n\}\n$/, ',\n  "stopped_sessions": [');
  for (let first = 0; first < stopped.length; first += SESSIONS_PER_PIECE) {
    const rows = stopped.slice(first, first + SESSIONS_PER_PIECE).map((each) => printable(JSON.stringify(each)));
    yield `${first > 0 ? "," : ""}\n    ${rows.join(",\n    ")}`;
  }
  yield "\n  ]\n}\n";
}

function totals({ recorded, outcomes, tokens, spend_usd, estimated }: Report): string[] {
  const rows = table("lrr", [
    ["", "RECORDED", "REPLAYED"],
    ...outcomeKinds.map((kind) => [kind, whole(recorded.outcomes[kind]), whole(outcomes[kind])]),
    ["tokens", whole(recorded.tokens), whole(tokens)],
    ["spend", dollars(recorded.spend_usd), dollars(spend_usd)],
  ]);
  if (estimated.calls === 0) return rows;
  const what = `${whole(estimated.calls)} calls that did not go upstream when recorded`;
  return [...rows, "", `${dollars(estimated.spend_usd)} of the replayed spend is estimated, for ${what}.`];
}

function changes({ calls, changed_calls, changes }: Report): string[] {
  if (changed_calls === 0) return calls === 0 ? [] : ["Every call ends as it was recorded."];
  const rows = changes.map(({ recorded, replayed, calls }) => [
    recorded.replace("_", " "),
    replayed === recorded ? `${replayed}, by another rule` : replayed.replace("_", " "),
    whole(calls),
  ]);
  return [`${whole(changed_calls)} calls end differently:`, ...table("llr", [["WAS", "WOULD BE", "CALLS"], ...rows])];
}

function rules({ rules }: Report): string[] {
  const rows = rules.map(({ rule, effect, shadow, calls }) => [
    rule,
    shadow ? `${effect} (shadow)` : effect,
    whole(calls),
  ]);
  return rows.length === 0 ? [] : table("llr", [["RULE", "EFFECT", "CALLS"], ...rows]);
}

function sessions({ stopped_sessions: stopped }: Report): string[] {
  if (stopped.length === 0) return [];
  const rows = stopped
    .slice(0, LISTED_SESSIONS)
    .map((each) => [
      each.tenant,
      each.session,
      each.at,
      each.rule,
      whole(each.calls_stopped),
      whole(each.newly_stopped),
      dollars(each.avoided_usd),
    ]);
  const more = stopped.length > LISTED_SESSIONS ? ` (the first ${LISTED_SESSIONS}; --json lists them all)` : "";
  return [
    `Sessions stopped: ${whole(stopped.length)}${more}`,
    ...table("llllrrr", [["TENANT", "SESSION", "FIRST AT", "BY", "CALLS", "NEWLY", "AVOIDED"], ...rows]),
  ];
}

function notes(report: Report): string[] {
  return report.notes.map((note) => printable(`Note: ${note}`));
}
