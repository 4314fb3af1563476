<?php
// A Laravel worker for the interop test: worker.php URL broken|fixed.
// The payloads, the worker and its counting of tries are Laravel's. Debian lacks the RabbitMQ driver, so the
// two classes that talk to the broker stand in for it.

use Illuminate\Container\Container;
use Illuminate\Contracts;
use Illuminate\Queue;
use PhpAmqpLib\Message\AMQPMessage;

foreach (['Illuminate/Queue', 'Illuminate/Events', 'PhpAmqpLib'] as $library) {
    require "$library/autoload.php";
}

class Delivery extends Queue\Jobs\Job implements Contracts\Queue\Job
{
    public function __construct(private Rabbit $rabbit, private AMQPMessage $message) { $this->container = Container::getInstance(); }
    public function getJobId() { return $this->uuid(); }
    public function getRawBody() { return $this->message->getBody(); }
    public function attempts() { return 1 + $this->message->get('application_headers')->getNativeData()['laravel']['attempts']; }
    public function markAsFailed() { parent::markAsFailed(); $this->message->reject(false); }
    public function delete() { parent::delete(); $this->failed || $this->message->ack(); }

    public function release($delay = 0)
    {
        parent::release($delay);
        $this->rabbit->send($this->getRawBody(), $this->attempts());
        $this->message->ack();
    }
}

class Rabbit extends Queue\NullQueue
{
    public function __construct(private $channel) {}
    public function push($job, $data = '', $queue = null) { $this->send($this->createPayload($job, 'work'), 0); }
    public function next() { return ($message = $this->channel->basic_get('work')) ? new Delivery($this, $message) : null; }

    public function send(string $payload, int $attempts)
    {
        $headers = new PhpAmqpLib\Wire\AMQPTable(['laravel' => ['attempts' => $attempts]]);
        $this->channel->basic_publish(new AMQPMessage($payload, ['application_headers' => $headers]), '', 'work');
    }
}

class Charge
{
    public $tries = 3;
    public function __construct(public string $order, public ?int $retryUntil = null) {}
}

// Handler takes the place of the command bus.
class Handler
{
    public function call(Delivery $job, array $data)
    {
        if ($GLOBALS['mode'] !== 'fixed') {
            throw new RuntimeException('card declined');
        }
        echo 'handled ', unserialize($data['command'])->order, ' on attempt ', $job->attempts(), "\n";
        $job->delete();
    }
}

[, $url, $mode] = $argv;
$at = parse_url($url);
$channel = (new PhpAmqpLib\Connection\AMQPStreamConnection($at['host'], $at['port'], $at['user'], $at['pass'], urldecode(substr($at['path'], 1))))->channel();
$channel->queue_declare('work', durable: true, auto_delete: false, arguments: new PhpAmqpLib\Wire\AMQPTable(
    ['x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => 'dead'],
));

$container = Container::getInstance();
$container->instance(Contracts\Events\Dispatcher::class, $events = new Illuminate\Events\Dispatcher());
$container->bind(Queue\CallQueuedHandler::class, Handler::class);
$rabbit = new Rabbit($channel);
if ($mode === 'broken') {
    $rabbit->push(new Charge('declined'));
    $rabbit->push(new Charge('late', time() - 60));
}

$worker = new class ($events) extends Queue\Worker {
    public function __construct($events) { $this->events = $events; }
};
for (;; usleep(20000)) {
    try {
        ($job = $rabbit->next()) && $worker->process('rabbitmq', $job, new Queue\WorkerOptions());
    } catch (RuntimeException) {
        // The worker has released or failed the job.
    }
}
