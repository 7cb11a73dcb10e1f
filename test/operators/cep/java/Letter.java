import java.io.Serializable;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** The Letter of cases.ts. */
public class Letter implements Serializable {
  public String name;
  public String key;
  public long time;
  public long value;

  static Letter of(JsonNode json) {
    Letter letter = new Letter();
    letter.name = json.get("name").asText();
    letter.key = json.get("key").asText();
    letter.time = json.get("time").asLong();
    letter.value = json.get("value").asLong();
    return letter;
  }
}
