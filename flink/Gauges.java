package tailrace.flink;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.metrics.Gauge;
import org.apache.flink.metrics.MetricGroup;

/** Shows the metrics of a child as Flink metrics. */
final class Gauges {
  private final MetricGroup group;
  private final Map<String, Long> values = new ConcurrentHashMap<>();

  Gauges(MetricGroup operator) {
    group = operator.addGroup("tailrace");
  }

  /**
   * Each line holds a value, a metric name and a step id, separated by spaces. A metric of the whole process has no
   * step id.
   */
  void update(String lines) {
    for (String line : lines.split("\n")) {
      String[] words = line.split(" ", 3);
      String key = line.substring(words[0].length());
      if (values.put(key, Long.valueOf(words[0])) != null) continue;
      Gauge<Long> gauge = () -> values.get(key);
      (words.length == 3 ? group.addGroup(words[2]) : group).gauge(words[1], gauge);
    }
  }
}
