import com.rabbitmq.client.*;
import java.util.*;
import java.util.concurrent.*;

/** Drives RabbitMQ's Java client through the wire tap. Usage: JavaClient AMQP_URL */
public class JavaClient {
    static final long TIMEOUT = 60_000;

    static void publish(Channel channel, String key, String name, boolean mandatory) throws Exception {
        channel.basicPublish("", key, mandatory, new AMQP.BasicProperties.Builder().messageId(name).deliveryMode(2).build(), name.getBytes());
    }

    static void expect(Object got, Object want) {
        if (!Objects.equals(got, want)) throw new AssertionError("got " + got + ", want " + want);
    }

    static long get(Channel channel, String name) throws Exception {
        for (long end = System.currentTimeMillis() + TIMEOUT; System.currentTimeMillis() < end; ) {
            GetResponse response = channel.basicGet("work", false);
            if (response == null) continue;
            expect(new String(response.getBody()), name);
            return response.getEnvelope().getDeliveryTag();
        }
        throw new TimeoutException(name);
    }

    static void confirms(Channel channel) throws Exception {
        channel.confirmSelect();
        for (String name : List.of("one-1", "one-2")) {
            publish(channel, "work", name, false);
            expect(channel.waitForConfirms(TIMEOUT), true);
        }
        for (int i = 0; i < 100; i++) publish(channel, "work", "batch", false);
        channel.waitForConfirmsOrDie(TIMEOUT);
    }

    static void listeners(Channel channel) throws Exception {
        BlockingQueue<String> heard = new LinkedBlockingQueue<>();
        channel.confirmSelect();
        channel.addConfirmListener((tag, multiple) -> heard.add("ack " + tag), (tag, multiple) -> heard.add("nack " + tag));
        channel.addReturnListener(returned -> heard.add("return " + returned.getProperties().getMessageId()));
        publish(channel, "nowhere", "unrouted", false);
        expect(heard.poll(TIMEOUT, TimeUnit.MILLISECONDS), "ack 1");
        publish(channel, "nowhere", "returned", true);
        expect(heard.poll(TIMEOUT, TimeUnit.MILLISECONDS), "return returned");
        expect(heard.poll(TIMEOUT, TimeUnit.MILLISECONDS), "ack 2");
        publish(channel, "full", "nacked", false);
        expect(heard.poll(TIMEOUT, TimeUnit.MILLISECONDS), "nack 3");
    }

    static void answers(Channel channel) throws Exception {
        BlockingQueue<Long> tags = new LinkedBlockingQueue<>();
        String consumer = channel.basicConsume("work", false, (tag, delivery) -> tags.add(delivery.getEnvelope().getDeliveryTag()), tag -> {});
        for (long tag = 1; tag <= 102; tag++) expect(tags.poll(TIMEOUT, TimeUnit.MILLISECONDS), tag);
        channel.basicCancel(consumer);
        channel.basicReject(1, false);
        channel.basicNack(2, false, true);
        channel.basicAck(102, true);
        channel.basicAck(get(channel, "one-2"), false);
    }

    static void transactions(Channel channel) throws Exception {
        channel.txSelect();
        publish(channel, "work", "rolled-back", false);
        channel.txRollback();
        publish(channel, "work", "committed", false);
        channel.txCommit();
        long tag = get(channel, "committed");
        channel.basicReject(tag, false);
        channel.txRollback();
        channel.basicAck(tag, false);
        channel.txCommit();
    }

    public static void main(String[] arguments) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(arguments[0]);
        factory.setAutomaticRecoveryEnabled(false);
        Connection connection = factory.newConnection("java");
        try {
            Channel channel = connection.createChannel();
            channel.queueDeclare("work", true, false, false, null);
            channel.queueDeclare("full", true, false, false, Map.of("x-max-length", 0, "x-overflow", "reject-publish"));
            confirms(connection.createChannel());
            listeners(connection.createChannel());
            answers(connection.createChannel());
            transactions(connection.createChannel());
        } finally {
            connection.close();
        }
    }
}
