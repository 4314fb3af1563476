// A Rascal subscriber for the interop test: worker.cjs URL broken|fixed.
const { BrokerAsPromised, withDefaultConfig } = require('rascal');

const [url, mode] = process.argv.slice(2);
const recoveries = {
  republished: [{ strategy: 'republish', attempts: 2 }, { strategy: 'republish', immediateNack: true }],
  forwarded: { strategy: 'forward', publication: 'park' },
  nacked: { strategy: 'nack' },
};

async function main() {
  const broker = await BrokerAsPromised.create(withDefaultConfig({
    vhosts: {
      [new URL(url).pathname.slice(1)]: {
        connection: { url },
        exchanges: ['orders'],
        queues: { work: { options: { arguments: { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': 'dead' } } }, dead: {} },
        bindings: ['orders[order.#] -> work'],
        publications: { order: { exchange: 'orders', routingKey: 'order.created' }, park: { queue: 'dead' } },
        subscriptions: { billing: { queue: 'work' } },
      },
    },
  }));
  broker.on('error', console.error);
  const subscription = await broker.subscribe('billing');
  subscription.on('error', console.error).on('message', (message, order, ackOrNack) => {
    if (mode === 'broken') return ackOrNack(new Error('card declined'), recoveries[order]);
    console.log(`handled ${order} with key ${message.fields.routingKey}`);
    ackOrNack();
  });
  if (mode === 'broken') for (const order of Object.keys(recoveries)) await broker.publish('order', order);
}

main();
