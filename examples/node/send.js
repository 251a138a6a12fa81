// node send.js ADDRESS STREAM [OPTIONS]
// Each line of stdin is a chunk, as a JSON array of rows. Each line of stdout is an update.
import { createInterface } from "node:readline";
import { Stream } from "./producer.js";
import { Connection } from "./wire.js";

const [address, name, options = "{}"] = process.argv.slice(2);
const connection = new Connection(address);
const stream = await Stream.open(connection, name, JSON.parse(options));
for await (const line of createInterface({ input: process.stdin })) {
  if (line.trim()) console.log(JSON.stringify(await stream.push(JSON.parse(line))));
}
console.log(JSON.stringify(await stream.finish()));
connection.close();
