// A stream that carries on through restarts of a server with a state folder.
import { randomBytes } from "node:crypto";
import { PROTOCOL, packFrames, readUpdate } from "./wire.js";

const MAX_RECOVERIES = 100;
const MAX_UNSAVED_CHUNKS = 1000;

export class Stream {
  #connection;
  #credentials;
  #unsaved = []; // pushes that the server has answered but could still lose

  /** `options` are the fields of an `open` request, such as `model` and `lag`. */
  static async open(connection, name, options = {}) {
    const token = randomBytes(8).toString("hex");
    const fields = { protocol: PROTOCOL, stream: name, token, ...options };
    return new Stream(connection, (await connection.ask("open", fields)).header);
  }

  constructor(connection, { stream, lease, offset }) {
    this.#connection = connection;
    this.#credentials = { stream, lease };
    this.offset = offset;
  }

  /** Decodes an array of rows, no more than the stream's `message_frames`. */
  async push(rows) {
    if (this.#unsaved.length >= MAX_UNSAVED_CHUNKS) {
      this.#forgetUpTo((await this.#askAtOffset("checkpoint")).header.durable);
    }
    const { encoding, body } = packFrames(rows);
    const fields = { offset: this.offset, frames: rows.length, encoding };
    const update = readUpdate(await this.#askAtOffset("push", fields, body));
    this.offset += rows.length;
    if (rows.length) this.#unsaved.push({ fields, body });
    this.#forgetUpTo(update.durable ?? this.offset); // a server with no state takes no replay
    return update;
  }

  async finish() {
    return readUpdate(await this.#askAtOffset("finish"));
  }

  #forgetUpTo(durable) {
    this.#unsaved = this.#unsaved.filter(({ fields }) => fields.offset >= durable);
  }

  #ask(op, fields, body) {
    return this.#connection.ask(op, { ...this.#credentials, ...fields }, body);
  }

  /** Answers a `gap` by replaying from the offset that the server expects. */
  async #askAtOffset(op, fields, body) {
    let replay = [];
    for (let recoveries = 0; ; recoveries++) {
      try {
        for (const old of replay) await this.#ask("push", { ...old.fields, replay: true }, old.body);
        return await this.#ask(op, { offset: this.offset, ...fields }, body);
      } catch (error) {
        if (error.code !== "gap" || recoveries === MAX_RECOVERIES) throw error;
        replay = this.#unsaved.filter((old) => old.fields.offset >= error.expected);
        if ((replay[0]?.fields.offset ?? this.offset) !== error.expected) throw error;
      }
    }
  }
}
