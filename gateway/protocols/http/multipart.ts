import { decodeField, make, type PartInfo } from "multipasta";
import { MAX_FORM_FIELDS } from "../../bounds.ts";
import { Failure } from "../../failures.ts";
import type { Params } from "../protocol.ts";
import { addField, emptyFields, type Fields, formFields, tooManyFields } from "./form.ts";

export interface Part {
  readonly info: PartInfo;
  readonly chunks: Uint8Array[];
}

export function parseParts(body: Buffer, contentType: string): Part[] {
  const parts: Part[] = [];
  let closed = false;
  try {
    const parser = make({
      headers: { "content-type": contentType },
      maxParts: MAX_FORM_FIELDS,
      // A file's chunks are views of the body, where a field's are copied.
      isFile: () => true,
      onField() {},
      onFile(info) {
        const chunks: Uint8Array[] = [];
        parts.push({ info, chunks });
        return (chunk) => chunk && chunks.push(chunk);
      },
      onError(error) {
        throw error._tag === "ReachedLimit" ? tooManyFields() : malformed(CAUSES[error._tag]);
      },
      onDone() {
        closed = true;
      },
    });
    parser.write(body);
    parser.end();
  } catch (error) {
    throw error instanceof Failure ? error : malformed(CAUSES.BadHeaders);
  }
  if (!closed) throw malformed(CAUSES.EndNotReached);
  return parts;
}

const CAUSES = {
  InvalidBoundary: "its content type names no boundary",
  BadHeaders: "a part's headers can't be read",
  InvalidDisposition: "a part has no name",
  EndNotReached: "it has no closing boundary",
};

function malformed(cause: string): Failure {
  return new Failure("bad_request", `The body is not a valid multipart form: ${cause}.`);
}

/** Files are not params. Some servers take a part with an empty file name for a field. */
export function partFields(parts: readonly Part[]): Fields {
  const fields = emptyFields();
  for (const { info, chunks } of parts) {
    if (!info.filename) addField(fields, info.name, decodeField(info, Buffer.concat(chunks)));
  }
  return fields;
}

/** Writes the parts out again, less those named in `remove` and with the fields of `set`. */
export function editParts(parts: readonly Part[], contentType: string, set: Params, remove: readonly string[]): Buffer {
  const delimiter = `--${/;\s*boundary="?([^";]+)/i.exec(contentType)?.[1]?.trim()}`;
  const pieces: (string | Uint8Array)[] = [];
  for (const { info, chunks } of parts) {
    if (remove.includes(info.name)) continue;
    const headers = Object.entries(info.headers).flatMap(([name, values]) =>
      [values].flat().map((value) => `${name}: ${value}\r\n`),
    );
    pieces.push(`${delimiter}\r\n${headers.join("")}\r\n`, Buffer.concat(chunks), "\r\n");
  }
  for (const [name, value] of formFields(set)) {
    // A template may put the caller's text here, which must not be able to start a part of its own.
    if (value.includes(delimiter)) throw malformed("a field holds its boundary");
    const quoted = name.replace(/["\r\n]/g, encodeURIComponent);
    pieces.push(`${delimiter}\r\ncontent-disposition: form-data; name="${quoted}"\r\n\r\n${value}\r\n`);
  }
  pieces.push(`${delimiter}--\r\n`);
  return Buffer.concat(pieces.map((piece) => (typeof piece === "string" ? Buffer.from(piece) : piece)));
}
