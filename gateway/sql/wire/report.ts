import { cstring, HEADER_BYTES, message } from "./encode.ts";

/** The content of an ErrorResponse or a NoticeResponse. */
export interface Report {
  severity: "FATAL" | "ERROR" | "WARNING" | "NOTICE";
  code: string;
  message: string;
  detail?: string;
  hint?: string;
}

const END = Buffer.of(0);

/** `encode` turns text into the client's encoding. */
export function encodeReport(report: Report, encode: (text: string) => Buffer = (text) => Buffer.from(text)): Buffer {
  const { severity, code, detail, hint } = report;
  const fields = Object.entries({ S: severity, V: severity, C: code, M: report.message, D: detail, H: hint });
  const parts = fields.flatMap(([tag, text]) => (text ? [encode(tag + text.replaceAll("\0", "")), END] : []));
  return message(severity === "WARNING" || severity === "NOTICE" ? "N" : "E", ...parts, cstring(""));
}

/** A report's fields by their tag letter. Values stay bytes, since they are in the client's encoding. */
export function reportFields(frame: Buffer): Map<string, Buffer> {
  const fields = new Map<string, Buffer>();
  for (let at = HEADER_BYTES; frame[at];) {
    const end = frame.indexOf(0, at);
    if (end < 0) break;
    fields.set(frame.toString("latin1", at, at + 1), frame.subarray(at + 1, end));
    at = end + 1;
  }
  return fields;
}

/** The same report with some fields replaced, or removed where the new value is null. A character is a byte. */
export function amendReport(frame: Buffer, changes: Record<string, string | null>): Buffer {
  const fields = reportFields(frame);
  for (const [tag, text] of Object.entries(changes)) {
    if (text === null) fields.delete(tag);
    else fields.set(tag, Buffer.from(text, "latin1"));
  }
  const parts = [...fields].flatMap(([tag, value]) => [Buffer.from(tag), value, END]);
  return message(frame.toString("latin1", 0, 1), ...parts, END);
}

export const reportField = (frame: Buffer, tag: string): string | undefined => reportFields(frame).get(tag)?.toString();
