import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.util.Utf8;

/** The contract, coded by hand. */
final class JavaLogic implements Logic {
    private static final Set<Utf8> CURRENCIES = Set.of(new Utf8("EUR"), new Utf8("USD"), new Utf8("KRW"));
    private final Matcher email = Pattern.compile("[^@]+@[^@]+").matcher("");

    @Override
    public String checkAndUpgrade(GenericRecord order, GenericRecord upgraded) {
        Object cents = order.get("total_cents");
        Object currency = order.get("currency");
        List<?> items = (List<?>) order.get("items");
        if ((Long) cents <= 0) return "positive-total";
        if (!CURRENCIES.contains(currency)) return "known-currency";
        if (items.isEmpty()) return "has-items";
        for (Object item : items) {
            if ((Integer) ((GenericRecord) item).get("quantity") <= 0) return "has-items";
        }
        if (!email.reset(order.get("email").toString()).matches()) return "email-shape";

        GenericRecord customer = (GenericRecord) upgraded.get("customer");
        customer.put("id", order.get("customer_id"));
        customer.put("name", order.get("customer_name"));
        customer.put("email", order.get("email"));
        GenericRecord total = (GenericRecord) upgraded.get("total");
        total.put("cents", cents);
        total.put("currency", currency);
        upgraded.put("id", order.get("order_id"));
        upgraded.put("state", order.get("status").toString().toLowerCase(Locale.ROOT));
        upgraded.put("items", items);
        upgraded.put("coupon", order.get("coupon"));
        upgraded.put("created_at", order.get("created_at"));
        return null;
    }
}
