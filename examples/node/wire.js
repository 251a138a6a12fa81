// Messages and retries, as in docs/protocol.md.
import { Dealer } from "zeromq";

export const PROTOCOL = 1;
const RETRY_MS = 500;

export class Refusal extends Error {
  constructor({ code, message, expected, frame }) {
    super(message);
    Object.assign(this, { code, expected, frame });
  }
}

export function splitLine(bytes) {
  const end = bytes.indexOf("\n");
  return [bytes.subarray(0, end).toString(), bytes.subarray(end + 1)];
}

export function unpack(message) {
  const [line, body] = splitLine(message);
  return { header: JSON.parse(line), body };
}

export function packFrames(rows) {
  const values = rows.flat();
  if (values.some((value) => typeof value === "string")) {
    return { encoding: "json", body: Buffer.from(JSON.stringify(rows)) };
  }
  const body = Buffer.alloc(8 * values.length);
  values.forEach((value, index) => body.writeDoubleLE(value ?? NaN, 8 * index));
  return { encoding: "float64", body };
}

/** A `decoded` message as one object: its header's fields and its body's arrays. */
export function readUpdate({ header, body }) {
  let at = 0;
  const take = (size) => (at += size) - size;
  const list = (length, read) => Array.from({ length }, read);
  const float = () => body.readDoubleLE(take(8));
  const row = () => list(header.states, float);
  return {
    ...header,
    log_likelihood: float(),
    filtered: list(header.frames, row),
    surprise: list(header.frames, float),
    path: list(header.path_frames, () => Number(body.readBigInt64LE(take(8)))),
    smoothed: "smoothed_offset" in header ? list(header.smoothed_frames ?? 0, row) : null,
    certain: header.certain ? list(header.path_frames, () => body[take(1)] === 1) : null,
  };
}

/** The socket's next message, or null once its `receiveTimeout` has passed. */
export async function receive(socket) {
  try {
    return (await socket.receive())[0];
  } catch (error) {
    if (error.code === "EAGAIN") return null;
    throw error;
  }
}

/** Makes one request at a time: await each `ask` before the next. */
export class Connection {
  #socket;
  #lastId = 0;

  constructor(address, timeoutMs = 10_000) {
    Object.assign(this, { address, timeoutMs });
    this.#connect();
  }

  #connect() {
    this.#socket = new Dealer({ linger: 0, receiveTimeout: RETRY_MS });
    this.#socket.connect(this.address);
  }

  async ask(op, fields, body = Buffer.alloc(0)) {
    const id = ++this.#lastId;
    const line = JSON.stringify({ op, id, ...fields });
    const request = Buffer.concat([Buffer.from(`${line}\n`), body]);
    const deadline = performance.now() + this.timeoutMs;
    do {
      await this.#socket.send(request);
      for (let message; (message = await receive(this.#socket)); ) {
        const reply = unpack(message);
        if (reply.header.id !== id) continue;
        if (reply.header.op === "error") throw new Refusal(reply.header);
        return reply;
      }
      // A request left in the old socket's queue would reach the server whenever it came up.
      this.close();
      this.#connect();
    } while (performance.now() < deadline);
    throw new Error(`no answer from ${this.address} within ${this.timeoutMs / 1000} s`);
  }

  close() {
    this.#socket.close();
  }
}
