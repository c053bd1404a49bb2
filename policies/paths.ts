const PLAIN_PATH = /^(?:\/[a-z0-9_:-]+)+$/;

/**
 * The path that some server could take this one for: escapes decoded (also when nested), case folded, `;`
 * parameters, dot segments and doubled, trailing or backward slashes resolved. Routes match this form, so no
 * spelling of a capped path goes uncounted. Undefined when the path climbs above its root.
 */
export function normalisePath(path: string): string | undefined {
  if (PLAIN_PATH.test(path)) return path;
  const segments: string[] = [];
  for (const written of decode(decode(path)).toLowerCase().split(/[/\\]/)) {
    const segment = written.replace(/;.*/s, "").trim();
    if (segment === "..") {
      if (segments.pop() === undefined) return undefined;
    } else if (segment !== "" && segment !== ".") segments.push(segment);
  }
  return `/${segments.join("/")}`;
}

const utf8 = new TextDecoder();

/** Unlike `decodeURIComponent`, one bad escape does not leave the good ones undecoded. */
function decode(text: string): string {
  return text.replace(/(?:%[0-9a-f]{2})+/gi, (run) =>
    utf8.decode(Uint8Array.from(run.slice(1).split("%"), (hex) => Number.parseInt(hex, 16))),
  );
}
