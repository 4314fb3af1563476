"""An AMQP 1.0 consumer for the interop test: worker.py URL BROKER_VERSION.

It sends one message, rejects it, and says how its replay differs.
"""

import sys
from urllib.parse import urlsplit

from proton import Message
from proton.utils import BlockingConnection

url, version = urlsplit(sys.argv[1]), sys.argv[2]
address = "/amq/queue/work" if version.startswith("3.") else "/queues/work"
connection = BlockingConnection(
    f"amqp://{url.netloc}", virtual_host="vhost:" + url.path[1:], allowed_mechs="PLAIN", allow_insecure_mechs=True
)
fields = dict(
    id=42, correlation_id=7, subject="order.created", address=address, group_id="g", group_sequence=3,
    reply_to_group_id="r", expiry_time=4e9, body="order 42",
)
if version.startswith("3."):  # It cannot give a message with a number for an id to any client of AMQP 0-9-1.
    fields.update(id="42", correlation_id="7")
connection.create_sender(address).send(Message(**fields))
receiver = connection.create_receiver(address)
first = receiver.receive(timeout=60)
receiver.reject()
connection.create_sender(address, name="again")  # A round trip, so that the rejection has left.
print("rejected", first.id, flush=True)
again = receiver.receive(timeout=120)
receiver.accept()
changed = [f"{name}={getattr(again, name)!r}" for name in fields if getattr(again, name) != getattr(first, name)]
print("changed", *changed, flush=True)
connection.close()
