import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams with exactly-once and a cached store. A record with "report" asks for those counts. */
public class Counts implements Processor<String, byte[], Void, Void> {
    private static final ObjectMapper JSON = new ObjectMapper();
    private KeyValueStore<String, Long> counts;

    public static void main(String[] arguments) {
        String topic = System.getenv("TOPIC");
        Properties settings = new Properties();
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, topic);
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, System.getenv("BROKERS"));
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        // As often as rolloutwatch commits. The default, 100 ms, would cost it more.
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 1000);
        settings.put(StreamsConfig.STATE_DIR_CONFIG, "streams-state");
        var store = Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("counts"), Serdes.String(), Serdes.Long());
        Topology topology = new Topology()
                .addSource("samples", Serdes.String().deserializer(), Serdes.ByteArray().deserializer(), topic)
                .addProcessor("count", Counts::new, "samples")
                .addStateStore(store.withCachingEnabled(), "count");
        new KafkaStreams(topology, settings).start();
    }

    @Override
    public void init(ProcessorContext<Void, Void> context) {
        counts = context.getStateStore("counts");
    }

    @Override
    public void process(Record<String, byte[]> record) {
        JsonNode sample = parse(record.value());
        if (sample.has("report")) {
            var found = JSON.createObjectNode();
            sample.get("report").forEach(key -> found.put(key.asText(), counts.get(key.asText())));
            System.out.println("COUNTS " + found);
            return;
        }
        String step = sample.get("run").asText() + "/" + sample.get("step").asLong();
        increment(step + "/reason/" + sample.get("stop_reason").asText());
        increment(step + "/turns/" + sample.get("turns").asInt());
    }

    private void increment(String key) {
        Long count = counts.get(key);
        counts.put(key, count == null ? 1 : count + 1);
    }

    private static JsonNode parse(byte[] value) {
        try {
            return JSON.readTree(value);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
