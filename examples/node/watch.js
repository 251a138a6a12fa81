// node watch.js ADDRESS STREAM
// Each line of stdout is an update, until the stream ends.
import { Subscription } from "./subscriber.js";
import { Connection } from "./wire.js";

const [address, name] = process.argv.slice(2);
const updates = await Subscription.open(new Connection(address), name);
console.error(`watching ${name}`);
for await (const update of updates) console.log(JSON.stringify(update));
updates.close();
