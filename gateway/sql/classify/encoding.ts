import { isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import iconv from "iconv-lite";
import type { Dialect } from "./types.ts";

/** Postgres's names for the encodings that iconv-lite spells otherwise. It knows LATIN1, WIN1252 and the like as they are. */
const CODECS: Record<string, string> = {
  EUC_CN: "gb2312",
  EUC_JIS_2004: "eucjp",
  KOI8R: "koi8-r",
  KOI8U: "koi8-u",
  SHIFT_JIS_2004: "shiftjis",
  SJIS: "shiftjis",
  UHC: "cp949",
  WIN866: "cp866",
};

/** With SQL_ASCII the server converts nothing, so the bytes are in its own encoding. */
const encodingOf = ({ clientEncoding, serverEncoding }: Dialect): string =>
  clientEncoding === "SQL_ASCII" ? serverEncoding : clientEncoding;

function codecOf(dialect: Dialect): string | undefined {
  const encoding = encodingOf(dialect);
  // A SQL_ASCII database gives bytes no meaning, and its clients nearly always send UTF-8.
  if (encoding === "UTF8" || encoding === "SQL_ASCII") return "utf8";
  const codec = CODECS[encoding] ?? encoding;
  return iconv.encodingExists(codec) ? codec : undefined;
}

/** In an encoding that we lack, only ASCII survives. */
export function decodeText(bytes: Buffer, dialect: Dialect): string {
  const codec = codecOf(dialect) ?? "ascii";
  return codec === "utf8" ? bytes.toString() : iconv.decode(bytes, codec, { stripBOM: false });
}

const PIECE_BYTES = 32 * 1024;

/** The same as `decodeText`, with no large string. */
export function* decodeInPieces(bytes: Buffer, dialect: Dialect): Generator<string> {
  const codec = codecOf(dialect) ?? "ascii";
  const decoder = codec === "utf8" ? new StringDecoder() : iconv.getDecoder(codec, { stripBOM: false });
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) yield decoder.write(bytes.subarray(at, at + PIECE_BYTES));
  yield decoder.end() ?? "";
}

/** Whether the next byte belongs to this one, although it may look like a backslash or another ASCII character. */
export function isLeadByteIn(dialect: Dialect, byte: number): boolean {
  const encoding = encodingOf(dialect);
  if (codecOf(dialect) === "shiftjis") return byte >= 0x80 && (byte < 0xa1 || byte > 0xdf);
  return byte >= 0x80 && ["BIG5", "GB18030", "GBK", "JOHAB", "UHC"].includes(encoding);
}

export function encodeText(text: string, dialect: Dialect): Buffer {
  const codec = codecOf(dialect) ?? "ascii";
  return codec === "utf8" ? Buffer.from(text) : iconv.encode(text, codec);
}

/** The text, if it is certain to be what the server will read. */
export function decodeExactly(bytes: Buffer, dialect: Dialect): string | undefined {
  const text = decodeText(bytes, dialect);
  return encodeText(text, dialect).equals(bytes) ? text : undefined;
}

/** Whether `decodeExactly` would give a text. */
export function decodesExactly(bytes: Buffer, dialect: Dialect): boolean {
  if (codecOf(dialect) === "utf8") return isUtf8(bytes);
  let at = 0;
  for (const piece of decodeInPieces(bytes, dialect)) {
    const encoded = encodeText(piece, dialect);
    if (!encoded.equals(bytes.subarray(at, (at += encoded.length)))) return false;
  }
  return at === bytes.length;
}
