import java.io.Serializable;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;

/** The Event of cases.ts. */
public class Event implements Serializable {
  public String name;
  /** As JSON text, since a key may be a number, a string or a tuple. */
  public String key;
  public long time;
  public long value;
  public long gap;

  static Event of(JsonNode json) {
    Event event = new Event();
    event.name = json.get("name").asText();
    event.key = json.get("key").toString();
    event.time = json.get("time").asLong();
    event.value = json.get("value").asLong();
    event.gap = json.get("gap").asLong();
    return event;
  }

  /** Gives the names of both, so that a result shows which records went into it and in what order. */
  static Event combine(Event first, Event second) {
    Event both = new Event();
    both.name = first.name + " " + second.name;
    both.key = first.key;
    return both;
  }
}
