"""A Celery worker for the interop test: worker.py URL broken|fixed."""

import sys

from celery import Celery
from celery.exceptions import Reject
from kombu import Exchange, Queue

url, mode = sys.argv[1:]
app = Celery("shop", broker=url)
app.conf.update(
    task_queues=[Queue("work", Exchange("tasks"), "charge", queue_arguments={
        "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})],
    task_default_queue="work",
    task_acks_late=True,
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
)


@app.task(bind=True, name="shop.charge")
def charge(self, order):
    if mode == "fixed":
        print(f"handled {order} after {self.request.retries} retries", flush=True)
    elif self.request.retries < 2:
        raise self.retry(countdown=0)
    else:
        raise Reject("card declined", requeue=False)


if mode == "broken":
    charge.apply_async(["late"], expires=0.001)
    charge.delay("declined")
app.worker_main(["--quiet", "worker", "--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat"])
