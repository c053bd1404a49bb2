import { distance } from "fastest-levenshtein";

/** The candidate that `name` is most likely a misspelling of, ignoring case; undefined if none is close. */
export function nearest(name: string, candidates: Iterable<string>): string | undefined {
  const written = name.toLowerCase();
  // Swapping two letters is two edits, so all but the shortest names are allowed that many.
  let fewest = 1 + (written.length < 3 ? 1 : Math.max(2, Math.floor(written.length / 3)));
  let best: string | undefined;
  for (const candidate of candidates) {
    const edits = distance(written, candidate.toLowerCase());
    if (edits < fewest && edits < Math.max(written.length, candidate.length)) {
      fewest = edits;
      best = candidate;
    }
  }
  return best;
}
