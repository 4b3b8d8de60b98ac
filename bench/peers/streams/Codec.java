import com.fasterxml.jackson.databind.JsonNode;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.avro.AvroRuntimeException;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/** Framed Avro for one schema, with Avro's fast reader and every buffer reused. */
final class Codec {
    final Schema schema;
    private final byte[] frame;
    private final GenericDatumReader<GenericRecord> reader;
    private final GenericDatumWriter<GenericRecord> writer;
    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream(1024);
    private BinaryDecoder decoder;
    private BinaryEncoder encoder;
    private GenericRecord reused;

    Codec(JsonNode registered) {
        schema = new Schema.Parser().parse(registered.get("schema").toString());
        frame = ByteBuffer.allocate(5).put((byte) 0).putInt(registered.get("id").asInt()).array();
        reader = new GenericDatumReader<>(schema, schema, new GenericData().setFastReaderEnabled(true));
        writer = new GenericDatumWriter<>(schema);
    }

    /** Returns the record, valid until the next call, or null if the bytes are not exactly one. */
    GenericRecord read(byte[] value) {
        if (value.length < 5 || !Arrays.equals(value, 0, 5, frame, 0, 5)) return null;
        decoder = DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, decoder);
        try {
            reused = reader.read(reused, decoder);
            return decoder.isEnd() ? reused : null;
        } catch (IOException | AvroRuntimeException | IndexOutOfBoundsException error) {
            return null;
        }
    }

    byte[] write(GenericRecord record) throws IOException {
        buffer.reset();
        encoder = EncoderFactory.get().binaryEncoder(buffer, encoder);
        encoder.writeFixed(frame);
        writer.write(record, encoder);
        encoder.flush();
        return buffer.toByteArray();
    }
}
