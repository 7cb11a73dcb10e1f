import java.util.LinkedHashMap;
import java.util.Map;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonProcessingException;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.util.RawValue;

/** Results travel through the job as JSON text, so that none needs a class of its own. */
final class Json {
  static final ObjectMapper MAPPER = new ObjectMapper();

  static String object(Object... namesAndValues) throws JsonProcessingException {
    Map<Object, Object> fields = new LinkedHashMap<>();
    for (int i = 0; i < namesAndValues.length; i += 2) fields.put(namesAndValues[i], namesAndValues[i + 1]);
    return MAPPER.writeValueAsString(fields);
  }

  /** Embeds text that is JSON already. */
  static RawValue raw(String json) {
    return new RawValue(json);
  }

  /** As JavaScript prints Tailrace's watermarks. JSON has no number for the first and the last. */
  static String watermark(long watermark) {
    if (watermark == Long.MIN_VALUE) return "-Infinity";
    return watermark == Long.MAX_VALUE ? "Infinity" : Long.toString(watermark);
  }
}
