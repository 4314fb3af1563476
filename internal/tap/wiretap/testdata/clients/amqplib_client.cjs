// Drives amqplib through the wire tap. Usage: node amqplib_client.cjs AMQP_URL
const assert = require("node:assert/strict");
const { once } = require("node:events");
const amqp = require("amqplib");

/** Resolves to the first count deliveries from a queue, leaving its consumer running. */
function take(channel, queue, count, options) {
  const deliveries = [];
  return new Promise((resolve, reject) => {
    channel.consume(queue, (delivery) => deliveries.push(delivery) === count && resolve(deliveries), options).catch(reject);
  });
}

async function main() {
  const connection = await amqp.connect(process.argv[2], { clientProperties: { connection_name: "amqplib" } });
  const channel = await connection.createConfirmChannel();
  const publish = (exchange, key, messageId, options = {}, body = Buffer.from(messageId)) =>
    channel.publish(exchange, key, body, { messageId, ...options });
  await channel.assertExchange("events", "fanout");
  for (const queue of ["work", "audit"]) {
    await channel.assertQueue(queue);
    await channel.bindQueue(queue, "events", "");
  }

  const returned = once(channel, "return");
  publish("", "nowhere", "unrouted");
  publish("", "nowhere", "returned", { mandatory: true });
  assert.equal((await returned)[0].properties.messageId, "returned");

  const large = Buffer.alloc(1_000_000, "abc");
  publish("events", "", "fanned");
  publish("", "work", "large", {}, large);
  publish("", "work", "empty", {}, Buffer.alloc(0));
  await channel.waitForConfirms();

  const worker = await connection.createChannel();
  const deliveries = await take(worker, "work", 3);
  assert.ok(deliveries[1].content.equals(large) && deliveries[2].content.length === 0);
  worker.ackAll();
  const [copy] = await take(worker, "audit", 1);
  worker.nack(copy, false, false);
  await worker.close();

  const answer = take(channel, "amq.rabbitmq.reply-to", 1, { noAck: true });
  await channel.checkQueue("work");
  publish("", "work", "request", { replyTo: "amq.rabbitmq.reply-to" });
  const [request] = await take(channel, "work", 1);
  publish("", request.properties.replyTo, "reply");
  assert.equal((await answer)[0].content.toString(), "reply");
  await channel.waitForConfirms();
  await connection.close();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
