const MARKS = { string: 1, number: 2, parameter: 3, literal: 4, unique: 5, gap: 6 };
const LONGEST_TEXT = 1024;

/** The tokens that a query keeps, with a mark for each literal. Two rows with the same outline have the same facts. */
export class Outline {
  /** Lowering it takes the last tokens back. */
  length = 0;
  #bytes = Buffer.allocUnsafeSlow(16 * 1024);

  addByte(byte: number): void {
    if (this.length === this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], 2 * this.length);
    this.#bytes[this.length++] = byte;
  }

  /** A mark starts with a zero byte, which no query holds. */
  addMark(mark: keyof typeof MARKS): void {
    this.addByte(0);
    this.addByte(MARKS[mark]);
  }

  /** A long token is known by its place, so it is like no other. */
  addText(source: Buffer, start: number, end: number): void {
    if (end - start > LONGEST_TEXT) {
      this.addMark("unique");
      for (const digit of Buffer.from(String(start))) this.addByte(digit);
    } else for (let at = start; at < end; at++) this.addByte(source[at] ?? 0);
    this.addByte(0x20);
  }

  from(start: number): string {
    return this.#bytes.toString("latin1", start, this.length);
  }
}
