import java.util.Arrays;
import java.util.stream.Collectors;
import java.util.stream.StreamSupport;
import org.apache.flink.api.common.functions.AggregateFunction;

/** The names of a window's records, with spaces between them. */
final class Names implements AggregateFunction<Event, String, String> {
  static String of(Iterable<Event> events) {
    return StreamSupport.stream(events.spliterator(), false)
        .map(event -> event.name)
        .collect(Collectors.joining(" "));
  }

  static String arranged(String names, boolean sorted) {
    return sorted ? Arrays.stream(names.split(" ")).sorted().collect(Collectors.joining(" ")) : names;
  }

  @Override
  public String createAccumulator() {
    return "";
  }

  @Override
  public String add(Event event, String names) {
    return merge(names, event.name);
  }

  @Override
  public String merge(String first, String second) {
    return (first + " " + second).trim();
  }

  @Override
  public String getResult(String names) {
    return names;
  }
}
