import { serialize } from "pg-protocol";
import { cstring, HEADER_BYTES, int16, int32, message } from "./encode.ts";
import { FramingError } from "./frames.ts";

export const SYNC = serialize.sync();
export const FLUSH = serialize.flush();
export const TERMINATE = serialize.end();

export const execute = (portal: string): Buffer => serialize.execute({ portal });
export const close = (type: "S" | "P", name: string): Buffer => serialize.close({ type, name });
export const copyFail = serialize.copyFail;

/** Parameters and results are binary, so the connection's encoding does not touch them. */
export const bindBinary = (name: string, values: Buffer[]): Buffer =>
  serialize.bind({ portal: name, statement: name, values, binary: true });

/** A string is Belay's own SQL. Bytes are the agent's, in the client's encoding, and pass unchanged. */
export const query = (text: string | Buffer): Buffer =>
  typeof text === "string" ? serialize.query(text) : message("Q", text, Buffer.of(0));
export const parse = (name: string, text: string | Buffer, types: number[] = []): Buffer =>
  typeof text === "string"
    ? serialize.parse({ name, text, types })
    : message("P", cstring(name), text, Buffer.of(0), count(types), ...types.map((type) => int32(type | 0)));

/** A list's length is unsigned. */
const count = (list: unknown[]): Buffer => int16((list.length << 16) >> 16);

export const describeStatement = (name: string): Buffer => serialize.describe({ type: "S", name });

/** The types in a ParameterDescription. */
export const describedTypes = (frame: Buffer): number[] =>
  Array.from({ length: frame.readUInt16BE(HEADER_BYTES) }, (_, index) =>
    frame.readUInt32BE(HEADER_BYTES + 2 + 4 * index),
  );

/** Binds a client's parameters as they came, for a binary result. */
export function bindAgain(name: string, parameters: Parameter[]): Buffer {
  const formats = parameters.map(({ binary }) => int16(Number(binary)));
  const values = parameters.flatMap(({ value }) => (value ? [int32(value.length), value] : [int32(-1)]));
  const lists = [formats, values].map((list) => Buffer.concat([count(parameters), ...list]));
  return message("B", cstring(name), cstring(name), ...lists, int16(1), int16(1));
}

export const COPY_IN = message("G", Buffer.of(0), int16(0));
export const commandComplete = (tag: string): Buffer => message("C", cstring(tag));
export const readyForQuery = (status: string): Buffer => message("Z", Buffer.from(status));

const BINARY = int16(1);
const ONE_BINARY_VALUE = Buffer.concat([int16(1), BINARY, int16(1)]);

/** A FunctionCall with one binary argument and a binary result. */
export function functionCall(routine: number, argument: Buffer): Buffer {
  // An OID is unsigned, and int32 takes its bits as a signed number.
  return message("F", int32(routine | 0), ONE_BINARY_VALUE, int32(argument.length), argument, BINARY);
}

export const callResult = (response: Buffer): Buffer => response.subarray(HEADER_BYTES + 4);

export const firstColumn = (dataRow: Buffer): Buffer => dataRow.subarray(HEADER_BYTES + 6);

function stringEnd(frame: Buffer, at: number): number {
  const end = frame.indexOf(0, at);
  if (end < 0) throw new FramingError("invalid string in message");
  return end;
}

/** Postgres tells prepared statements and portals apart by this many bytes of their names. */
const NAME_BYTES = 63;

const nameAt = (frame: Buffer, at: number, end: number): string =>
  at === end ? "" : frame.toString("latin1", at, Math.min(end, at + NAME_BYTES));

export const queryText = (frame: Buffer): Buffer => frame.subarray(HEADER_BYTES, stringEnd(frame, HEADER_BYTES));

export function decodeParse(frame: Buffer): { name: string; text: Buffer; types: Buffer } {
  const end = stringEnd(frame, HEADER_BYTES);
  const textEnd = stringEnd(frame, end + 1);
  return {
    name: nameAt(frame, HEADER_BYTES, end),
    text: frame.subarray(end + 1, textEnd),
    types: frame.subarray(textEnd + 3),
  };
}

export function decodeBind(frame: Buffer): { portal: string; statement: string } {
  const end = stringEnd(frame, HEADER_BYTES);
  return { portal: nameAt(frame, HEADER_BYTES, end), statement: nameAt(frame, end + 1, stringEnd(frame, end + 1)) };
}

export interface Parameter {
  /** Zero where the server is left to infer it. */
  type: number;
  binary: boolean;
  value: Buffer | null;
}

/** The list of formats and the list of values that Bind and FunctionCall share. */
function parametersAt(frame: Buffer, start: number, types: Buffer): Parameter[] {
  const number = (offset: number, bytes: 2 | 4): number => {
    if (offset + bytes > frame.length) throw new FramingError("insufficient data left in message");
    return bytes === 2 ? frame.readUInt16BE(offset) : frame.readInt32BE(offset);
  };
  const formats = number(start, 2);
  let at = start + 2 + 2 * formats + 2;
  return Array.from({ length: number(at - 2, 2) }, (_, index) => {
    const length = number(at, 4);
    at += 4;
    return {
      type: 4 * index + 4 <= types.length ? types.readUInt32BE(4 * index) : 0,
      binary: formats > 0 && number(start + 2 + (formats > 1 ? 2 * index : 0), 2) === 1,
      value: length < 0 ? null : frame.subarray(at, (at += length)),
    };
  });
}

/** `types` is the list from the statement's Parse. */
export const boundParameters = (bind: Buffer, types: Buffer): Parameter[] =>
  parametersAt(bind, stringEnd(bind, stringEnd(bind, HEADER_BYTES) + 1) + 1, types);

export const callArguments = (call: Buffer): Parameter[] => parametersAt(call, HEADER_BYTES + 4, Buffer.of());

export const executedPortal = (frame: Buffer): string => nameAt(frame, HEADER_BYTES, stringEnd(frame, HEADER_BYTES));

export function decodeClose(frame: Buffer): { ofPortal: boolean; name: string } {
  const at = HEADER_BYTES + 1;
  return {
    ofPortal: frame.toString("latin1", HEADER_BYTES, at) === "P",
    name: nameAt(frame, at, stringEnd(frame, at)),
  };
}

export function calledFunction(frame: Buffer): number {
  if (frame.length < HEADER_BYTES + 4) throw new FramingError("insufficient data left in message");
  return frame.readUInt32BE(HEADER_BYTES);
}

export function decodeParameterStatus(frame: Buffer): [name: string, value: string] {
  const [name = "", value = ""] = frame.toString("latin1", HEADER_BYTES).split("\0");
  return [name, value];
}
