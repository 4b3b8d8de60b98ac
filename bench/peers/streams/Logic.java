import org.apache.avro.generic.GenericRecord;

/** The rules and the upgrade: the part of the job that comes in two forms. */
interface Logic {
    /** Checks a version 1 order and fills in its version 2. Returns the rule that it breaks, or null. */
    String checkAndUpgrade(GenericRecord order, GenericRecord upgraded);
}
