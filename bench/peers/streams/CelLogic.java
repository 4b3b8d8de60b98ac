import com.fasterxml.jackson.databind.JsonNode;
import dev.cel.bundle.Cel;
import dev.cel.bundle.CelFactory;
import dev.cel.common.CelException;
import dev.cel.common.types.MapType;
import dev.cel.common.types.SimpleType;
import dev.cel.common.values.NullValue;
import dev.cel.extensions.CelExtensions;
import dev.cel.parser.CelStandardMacro;
import dev.cel.runtime.CelEvaluationException;
import dev.cel.runtime.CelRuntime.Program;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericEnumSymbol;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.util.Utf8;

/** The contract's own CEL, compiled once by cel-java. */
final class CelLogic implements Logic {
    private record Expression(String name, String[] path, Program program) {}

    private static final Cel CEL = CelFactory.plannerCelBuilder()
            .setStandardMacros(CelStandardMacro.STANDARD_MACROS)
            .addCompilerLibraries(CelExtensions.strings())
            .addRuntimeLibraries(CelExtensions.strings())
            .addVar("message", MapType.create(SimpleType.STRING, SimpleType.DYN))
            .build();

    private final List<Expression> rulesBefore;
    private final List<Expression> mappings;
    private final List<Expression> rulesAfter;
    private final List<String> copied = new ArrayList<>();

    CelLogic(JsonNode job, Schema v1, Schema v2) throws CelException {
        rulesBefore = compile(job.get("v1_rules"));
        mappings = compile(job.get("upgrade"));
        rulesAfter = compile(job.get("v2_rules"));
        for (Schema.Field field : v2.getFields()) {
            if (v1.getField(field.name()) != null) copied.add(field.name());
        }
    }

    private static List<Expression> compile(JsonNode sources) throws CelException {
        List<Expression> expressions = new ArrayList<>();
        for (Map.Entry<String, JsonNode> source : sources.properties()) {
            Program program = CEL.createProgram(CEL.compile(source.getValue().asText()).getAst());
            expressions.add(new Expression(source.getKey(), source.getKey().split("\\."), program));
        }
        return expressions;
    }

    @Override
    public String checkAndUpgrade(GenericRecord order, GenericRecord upgraded) {
        try {
            Map<String, Object> variables = Map.of("message", toCel(order));
            String broken = firstBroken(rulesBefore, variables);
            if (broken != null) return broken;
            for (String name : copied) upgraded.put(name, order.get(name));
            for (Expression mapping : mappings) {
                GenericRecord target = upgraded;
                int last = mapping.path.length - 1;
                for (int step = 0; step < last; step++) target = (GenericRecord) target.get(mapping.path[step]);
                target.put(mapping.path[last], mapping.program.eval(variables));
            }
            return firstBroken(rulesAfter, Map.of("message", toCel(upgraded)));
        } catch (CelEvaluationException error) {
            return "evaluation-error";
        }
    }

    private static String firstBroken(List<Expression> rules, Map<String, Object> variables)
            throws CelEvaluationException {
        for (Expression rule : rules) {
            if (!Boolean.TRUE.equals(rule.program.eval(variables))) return rule.name;
        }
        return null;
    }

    private static Object toCel(Object value) {
        if (value instanceof GenericRecord record) {
            Map<String, Object> fields = new HashMap<>();
            for (Schema.Field field : record.getSchema().getFields()) {
                fields.put(field.name(), toCel(record.get(field.pos())));
            }
            return fields;
        }
        if (value instanceof Utf8 || value instanceof GenericEnumSymbol) return value.toString();
        if (value instanceof Integer number) return number.longValue();
        if (value instanceof List<?> items) {
            List<Object> converted = new ArrayList<>(items.size());
            for (Object item : items) converted.add(toCel(item));
            return converted;
        }
        return value == null ? NullValue.NULL_VALUE : value;
    }
}
