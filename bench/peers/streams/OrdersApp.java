import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.Properties;
import java.util.Set;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.StreamPartitioner;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.RecordMetadata;

/** The reference job on Kafka Streams. Arguments: the job file, then "cel" or "java". */
public final class OrdersApp {
    // Every task runs on the one stream thread, so they can share these.
    private final Codec input;
    private final Codec v1;
    private final Codec v2;
    private final Logic logic;
    private final Protection protection;
    private final GenericRecord upgraded;
    private int sourcePartition;

    private final String source;
    private final String v1Topic;
    private final String v2Topic;
    private final String deadLetters;

    private OrdersApp(JsonNode job, String form) throws Exception {
        Iterator<String> outputs = job.get("outputs").fieldNames();
        source = job.get("source").asText();
        v1Topic = outputs.next();
        v2Topic = outputs.next();
        deadLetters = job.get("dead_letters").asText();
        input = new Codec(job.get("input"));
        v1 = new Codec(job.get("outputs").get(v1Topic));
        v2 = new Codec(job.get("outputs").get(v2Topic));
        logic = form.equals("cel") ? new CelLogic(job, v1.schema, v2.schema) : new JavaLogic();
        protection = new Protection(job.get("keys"));
        upgraded = new GenericData.Record(v2.schema);
        for (String nested : List.of("customer", "total")) {
            upgraded.put(nested, new GenericData.Record(v2.schema.getField(nested).schema()));
        }
    }

    private final class Convert extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
        @Override
        public void process(Record<byte[], byte[]> record) {
            RecordMetadata position = context().recordMetadata().orElseThrow();
            sourcePartition = position.partition();
            byte[] origin = (source + "/" + sourcePartition + "/" + position.offset()).getBytes(UTF_8);
            GenericRecord order = input.read(record.value());
            String violation = order == null ? "undecodable" : logic.checkAndUpgrade(order, upgraded);
            try {
                if (violation == null) {
                    writeBoth(record, order, origin);
                } else {
                    writeDeadLetter(record, violation, origin);
                }
            } catch (IOException | GeneralSecurityException error) {
                throw new IllegalStateException(error);
            }
        }

        private void writeBoth(Record<byte[], byte[]> record, GenericRecord order, byte[] origin)
                throws IOException {
            String name = Protection.mask(order.get("customer_name").toString());
            String email = protection.hash(order.get("email").toString());
            order.put("customer_name", name);
            order.put("email", email);
            GenericRecord customer = (GenericRecord) upgraded.get("customer");
            customer.put("name", name);
            customer.put("email", email);
            record.headers().add("gateway.source", origin);
            context().forward(record.withValue(v1.write(order)), v1Topic);
            context().forward(record.withValue(v2.write(upgraded)), v2Topic);
        }

        private void writeDeadLetter(Record<byte[], byte[]> record, String violation, byte[] origin)
                throws GeneralSecurityException {
            Headers headers = new RecordHeaders()
                    .add("gateway.source", origin)
                    .add("gateway.violation", violation.getBytes(UTF_8));
            byte[] sealed = protection.seal(record.value());
            context().forward(new Record<>(record.key(), sealed, System.currentTimeMillis(), headers), deadLetters);
        }
    }

    private Topology topology() {
        StreamPartitioner<byte[], byte[]> samePartition =
                (topic, key, value, count) -> Optional.of(Set.of(sourcePartition));
        Topology topology = new Topology().addSource("in", source).addProcessor("convert", Convert::new, "in");
        for (String topic : List.of(v1Topic, v2Topic, deadLetters)) {
            topology.addSink(topic, topic, samePartition, "convert");
        }
        return topology;
    }

    public static void main(String[] arguments) throws Exception {
        JsonNode job = new ObjectMapper().readTree(new File(arguments[0]));
        Properties settings = new Properties();
        settings.put("application.id", job.get("group").asText());
        settings.put("bootstrap.servers", job.get("bootstrap").asText());
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("num.stream.threads", "1");
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        if (job.get("tuned").asBoolean()) {
            settings.put("commit.interval.ms", job.get("commit_interval_ms").asText());
            settings.put("poll.ms", "20");
            settings.put("max.task.idle.ms", "-1");
            settings.put("consumer.max.poll.records", "2000");
            settings.put("buffered.records.per.partition", "10000");
            settings.put("consumer.fetch.max.wait.ms", "100");
            settings.put("producer.compression.type", "lz4");
            settings.put("producer.batch.size", "262144");
            settings.put("producer.linger.ms", "50");
        }
        new KafkaStreams(new OrdersApp(job, arguments[1]).topology(), settings).start();
    }
}
