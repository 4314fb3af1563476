<?php
// A Symfony Messenger worker for the interop test: worker.php php|json URL broken|flaky|fixed.

use Symfony\Component\DependencyInjection\ServiceLocator;
use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger as M;
use Symfony\Component\Messenger\Bridge\Amqp\Transport as Amqp;

foreach (['Messenger', 'Messenger/Bridge/Amqp', 'EventDispatcher', 'DependencyInjection', 'Serializer', 'PropertyAccess'] as $component) {
    require "Symfony/Component/$component/autoload.php";
}

class Charge
{
    public function __construct(public string $order = '', public $payer = null, public $payee = null) {}
}

[, $format, $url, $mode] = $argv;
if ($format === 'php') {
    require 'Symfony/Component/ErrorHandler/autoload.php'; // It puts the trace in the stamp.
}
$serializer = $format === 'php' ? new M\Transport\Serialization\PhpSerializer() : M\Transport\Serialization\Serializer::create();
$transport = fn (string $exchange, string $queue, string|false $other = false) => new Amqp\AmqpTransport(
    Amqp\Connection::fromDsn($other ?: $url, ['exchange' => ['name' => $exchange], 'queues' => [$queue => []]]),
    $serializer,
);
$async = $transport('messages', 'work');
$failed = $transport('failed', 'dead');
$locator = fn (object $service) => new ServiceLocator(['async' => fn () => $service]);

$retries = 0;
$events = new EventDispatcher();
$events->addListener(M\Event\WorkerMessageReceivedEvent::class, function ($event) use (&$retries) {
    $retries = count($event->getEnvelope()->all(M\Stamp\RedeliveryStamp::class));
});
$events->addSubscriber(new M\EventListener\AddErrorDetailsStampListener());
$events->addSubscriber(new M\EventListener\SendFailedMessageForRetryListener($locator($async), $locator(new M\Retry\MultiplierRetryStrategy(2, 20))));
$events->addSubscriber(new M\EventListener\SendFailedMessageToFailureTransportListener($locator($failed)));

$bus = new M\MessageBus([new M\Middleware\HandleMessageMiddleware(new M\Handler\HandlersLocator([
    Charge::class => [function (Charge $charge) use ($mode, &$retries) {
        if ($mode === 'fixed' || $mode === 'flaky' && $retries > 0) {
            $same = $charge->payer === $charge->payee ? 'one party' : 'two parties';
            echo "handled $charge->order after $retries retries, with $same\n";
        } elseif ($charge->order === 'declined') {
            throw new RuntimeException('card "declined"');
        } else {
            throw new M\Exception\UnrecoverableMessageHandlingException('no such card');
        }
    }],
]))]);

if ($mode !== 'fixed') {
    // An object that is there twice is serialized as a reference, and bytes make the body base64.
    $party = $format === 'php' ? new ArrayObject(['name' => "O'Neil"]) : "O'Neil";
    $sender = $transport('messages', 'work', getenv('SENDER_URL'));
    $sender->send(new M\Envelope(new Charge('declined', $party, $party)));
    $sender->send(new M\Envelope(new Charge('unknown', $format === 'php' ? "\xff\x00" : 'a', 'b')));
}
(new M\Worker(['async' => $async], $bus, $events))->run(['sleep' => 20000]);
