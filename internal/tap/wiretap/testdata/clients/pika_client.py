"""Drives pika through the wire tap. Usage: pika_client.py AMQP_URL"""

import sys

import pika

parameters = pika.URLParameters(sys.argv[1])
parameters.client_properties = {"connection_name": "pika"}
connection = pika.BlockingConnection(parameters)


def publish(channel, key, name, mandatory=False, exchange="", **properties):
    channel.basic_publish(exchange, key, name.encode(), pika.BasicProperties(message_id=name, **properties), mandatory)


def expect(error, action):
    try:
        action()
    except error:
        return
    sys.exit(f"expected {error.__name__}")


def get(channel, name, auto_ack=False):
    method, properties, body = channel.basic_get("work", auto_ack)
    assert (properties.message_id, body) == (name, name.encode()), (properties, body)
    return method.delivery_tag


channel = connection.channel()
channel.queue_declare("work", durable=True)
channel.queue_declare("full", durable=True, arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
channel.confirm_delivery()

# pika takes any return for the failure of the publish in hand, so a hidden one must stay hidden.
publish(channel, "nowhere", "unrouted")
expect(pika.exceptions.UnroutableError, lambda: publish(channel, "nowhere", "returned", mandatory=True))
expect(pika.exceptions.NackError, lambda: publish(channel, "full", "nacked"))

publish(channel, "work", "auto")
get(channel, "auto", auto_ack=True)

publish(channel, "work", "recovered")
get(channel, "recovered")
channel.basic_recover(requeue=True)
channel.basic_ack(get(channel, "recovered"))

for name in ("acked", "rejected"):
    publish(channel, "work", name, headers={"big": 2**40, "nested": {"list": [1, "two", None]}})
for method, properties, _ in channel.consume("work"):
    assert properties.headers["big"] == 2**40 and len(properties.headers) == 3, properties
    if properties.message_id == "acked":
        channel.basic_ack(method.delivery_tag)
    else:
        channel.basic_reject(method.delivery_tag, requeue=False)
        break
channel.cancel()

publish(channel, "work", "abandoned")
get(channel, "abandoned")
expect(pika.exceptions.ChannelClosedByBroker, lambda: publish(channel, "work", "refused", exchange="missing"))
connection.close()
