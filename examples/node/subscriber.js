// Follows one stream to its end: every update once and in order, or an error.
import { randomBytes } from "node:crypto";
import { Subscriber } from "zeromq";
import { PROTOCOL, readUpdate, receive, splitLine, unpack } from "./wire.js";

const LISTEN_MS = 50;
const PING_MS = 500;

export class Subscription {
  #connection;
  #name;
  #socket = new Subscriber({ linger: 0, receiveTimeout: LISTEN_MS });
  #token = randomBytes(8).toString("hex");
  #run;
  #publish;
  #pingDue = 0;
  #ended = 0; // the epoch of a use of the name that had ended before this began
  #place; // the `epoch` being followed, and the `offset` that is next

  /** Resolves once no later update can be missed. The connection is its own from then on. */
  static async open(connection, name) {
    const subscription = new Subscription(connection, name);
    await subscription.#enter();
    return subscription;
  }

  constructor(connection, name) {
    this.#connection = connection;
    this.#name = name;
    this.#socket.subscribe(`update/${name}\n`, `mark/${this.#token}\n`);
  }

  async #enter() {
    await this.#connect();
    let message;
    while (message?.header.op !== "mark") message = await this.#listen(LISTEN_MS);
    const latest = message.header.positions.at(-1);
    if (latest?.final) this.#ended = latest.epoch;
    else this.#place = latest;
  }

  async #connect() {
    const { header } = await this.#connection.ask("hello", { protocol: PROTOCOL });
    const host = this.#connection.address.replace(/:\d+$/, "");
    const publish = header.publish.replace(/^tcp:\/\/(0\.0\.0\.0|\[::\])/, host);
    if (publish !== this.#publish) {
      if (this.#publish) this.#socket.disconnect(this.#publish);
      this.#socket.connect(publish);
    }
    [this.#run, this.#publish] = [header.run, publish];
  }

  async #listen(pingMs) {
    if (performance.now() >= this.#pingDue) {
      const fields = { token: this.#token, streams: [this.#name] };
      if ((await this.#connection.ask("ping", fields)).header.run !== this.#run) {
        await this.#connect();
      }
      this.#pingDue = performance.now() + pingMs;
    }
    const message = await receive(this.#socket);
    return message && unpack(splitLine(message)[1]);
  }

  async *[Symbol.asyncIterator]() {
    while (!this.#place?.final) {
      const message = await this.#listen(PING_MS);
      if (!message) continue;
      const { op, epoch, offset, positions } = message.header;
      if (op === "mark") {
        yield* this.#catchUp(positions);
      } else if (epoch === this.#place?.epoch && offset <= this.#place.offset) {
        yield* this.#accept(message);
      } else {
        yield* this.#catchUp(await this.#locate());
      }
    }
  }

  async #locate() {
    return (await this.#connection.ask("locate", { stream: this.#name })).header.positions;
  }

  async *#catchUp(positions, doubtedOffset) {
    const begun = positions.find(({ epoch }) => epoch > this.#ended);
    const place = (this.#place ??= begun && { epoch: begun.epoch, offset: begun.first });
    if (!place) return;
    const goal = positions.find(({ epoch }) => epoch === place.epoch);
    if (!goal) throw this.#lost();
    while (!place.final && (goal.final || place.offset < goal.offset)) {
      const fields = { stream: this.#name, epoch: place.epoch, start: place.offset };
      let { header, body } = await this.#connection.ask("replay", fields);
      if (!header.sizes.length) {
        if (place.offset === doubtedOffset) throw this.#lost();
        // The server may have fallen back to a checkpoint since it gave these positions.
        return yield* this.#catchUp(await this.#locate(), place.offset);
      }
      for (const size of header.sizes) {
        yield* this.#accept(unpack(body.subarray(0, size)));
        body = body.subarray(size);
      }
    }
  }

  *#accept(message) {
    const { offset, frames, final } = message.header;
    if (offset + frames <= this.#place.offset && !final) return; // seen before
    if (offset !== this.#place.offset) throw this.#lost();
    Object.assign(this.#place, { offset: offset + frames, final });
    yield readUpdate(message);
  }

  #lost() {
    return new Error(`lost track of stream ${this.#name} at frame ${this.#place.offset}`);
  }

  close() {
    this.#socket.close();
    this.#connection.close();
  }
}
